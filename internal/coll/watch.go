package coll

import (
	"encoding/binary"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/volley/volley/internal/core"
	"github.com/volley/volley/internal/notice"
	"github.com/volley/volley/pml"
)

// Nobody is left waiting, for two reasons. A member that leaves a call spreads the word, and each
// that hears it passes it on to O(log n) others. And a member that has waited for a while asks
// those it waits for how they stand, again and again. The answers find members that disagree about a
// call and so have sent each other nothing, and whatever the word did not reach.

// A word is a notice about the call with a number.
type word struct {
	kind           uint8
	number, detail uint64
}

const (
	left         = notice.FirstKind + iota // the detail is the rank that left it
	died                                   // the detail is the rank whose death ended it
	waiting                                // the detail is its digest
	waitingAside                           // in a call that has no number
	passed                                 // I have finished it, and so have sent and received all of mine
)

// A departure is why a communicator's collectives are over.
type departure struct {
	error
	rank int
}

func (d *departure) Unwrap() error { return d.error }

// leave ends a call for all members, because this one cannot go on.
func (c *Comm) leave(call *call, reason error) {
	failure, named := errors.AsType[*core.OpError](call.err)
	accuses := named && errors.Is(reason, core.ErrProcFailed) && failure.Rank >= 0 && !c.Doubted()
	c.mu.Lock()
	defer c.mu.Unlock()
	w := word{left, c.started, uint64(c.Rank)}
	if call != &c.current { // calls that are in order have nothing to do with it, up to the next
		w.number++
	}
	if accuses {
		w.kind, w.detail = died, uint64(failure.Rank)
	}
	c.breakFrom(w)
	call.messages.Fail(c.cause)
}

// Abandon leaves the next call without making it.
func (c *Comm) Abandon() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.breakFrom(word{left, c.started + 1, uint64(c.Rank)})
}

// breakFrom needs mu.
func (c *Comm) breakFrom(w word) {
	if w.number >= c.brokenFrom {
		return
	}
	c.brokenFrom, c.watchdog.word = w.number, w
	cause := &departure{core.ErrAbandoned, int(w.detail % uint64(c.Size))}
	if w.kind == died {
		cause.error = core.ErrProcFailed
		c.Blame(cause.rank)
	}
	c.cause = cause
	c.setBroken()
	c.Tagged.Fail(c.cause)
	c.failIfReached()
	for distance := 1; distance < c.Size; distance *= 2 {
		c.tell((c.Rank+distance)%c.Size, w)
		c.tell((c.Rank+c.Size-distance)%c.Size, w)
	}
}

// failIfReached needs mu. It lets a slow member finish the calls that come before the broken one.
func (c *Comm) failIfReached() {
	if c.started >= c.brokenFrom || !c.active && c.started+1 == c.brokenFrom {
		c.Messages.Fail(c.cause)
	}
}

func (c *Comm) tell(rank int, w word) {
	c.Notices.Send(rank, notice.Notice{Kind: w.kind, Number: w.number, Body: binary.AppendUvarint(nil, w.detail), WantsAnswer: w.kind == waiting || w.kind == waitingAside})
}

func (c *Comm) hear(source int, n notice.Notice) {
	detail, _ := binary.Uvarint(n.Body)
	w := word{n.Kind, n.Number, detail}
	c.mu.Lock()
	defer c.mu.Unlock()
	inIt := c.active && c.started == w.number
	switch w.kind {
	case left, died:
		c.breakFrom(w)
	case passed: // all that it sent has come before this, so what has not matched by now never will
		if inIt {
			c.Messages.WithdrawFrom(source)
		}
	case notice.NoSuchLine:
		if c.freedBy == nil {
			c.freedBy = map[int]bool{}
		}
		c.freedBy[source] = true
		for _, messages := range c.channels() {
			messages.WithdrawFrom(source)
		}
	case waitingAside:
		if c.watchdog.word.kind != 0 {
			c.tell(source, c.watchdog.word)
		}
	case waiting:
		switch {
		case w.number >= c.brokenFrom && c.watchdog.word.kind != 0:
			c.tell(source, c.watchdog.word)
		case c.brokenFrom == 0: // it will hear of the revocation
		case inIt && w.detail != c.digest:
			c.Messages.Fail(fmt.Errorf("%w: %w", core.ErrAbandoned, errDisagreement))
			c.breakFrom(word{left, c.started, uint64(c.Rank)})
		case !inIt && w.number <= c.started:
			c.tell(source, word{kind: passed, number: w.number})
		}
	}
}

// The watchdog looks this often, and less and less so while one call goes on waiting.
const firstLook, slowestLook = 100 * time.Millisecond, time.Second

// A watchdog runs only while calls are being made, and costs a call one test of a flag.
type watchdog struct {
	timer    *time.Timer
	running  bool
	interval time.Duration
	saw      uint64 // the number of the latest call, at the last look
	word     word   // that broke the communicator
}

func (w *watchdog) start() {
	w.running, w.interval = true, firstLook
	w.timer.Reset(firstLook)
}

func (c *Comm) watch() {
	c.mu.Lock()
	defer c.mu.Unlock()
	w := &c.watchdog
	switch {
	case c.started >= c.brokenFrom || c.started == w.saw && !c.active:
		w.running = false
		return
	case c.started != w.saw:
		w.saw, w.interval = c.started, firstLook
	default:
		for _, rank := range c.Messages.Awaited() {
			c.tell(rank, word{waiting, c.started, c.digest})
		}
		w.interval = min(2*w.interval, slowestLook)
	}
	w.timer.Reset(w.interval)
}

// watchAside is the watchdog for a call that has no number, until stop is called.
func (c *Comm) watchAside(messages pml.Comm) (stop func()) {
	stopped := make(chan struct{})
	var watcher sync.WaitGroup
	watcher.Go(func() {
		for interval := firstLook; ; interval = min(2*interval, slowestLook) {
			select {
			case <-stopped:
				return
			case <-time.After(interval):
			}
			for _, rank := range messages.Awaited() {
				c.tell(rank, word{kind: waitingAside})
			}
		}
	})
	return func() {
		close(stopped)
		watcher.Wait()
	}
}

// withdrawnFrom explains why hear withdrew a transfer with a rank.
func (c *Comm) withdrawnFrom(rank int) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.freedBy[rank] {
		return fmt.Errorf("%w: it has freed the communicator", core.ErrAbandoned)
	}
	return fmt.Errorf("%w: it has gone past this call, so %w", core.ErrAbandoned, errDisagreement)
}
