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

// Two mechanisms keep a collective from hanging. A member that abandons a call sends a notice to O(log n) others, and
// each of them forwards it. And a member that has waited for a while keeps querying the ranks that it waits for about its oldest call. Their
// answers reveal members that disagree about the call, and make up for a notice that did not arrive.

// A callNotice is a notice about the call that has the given number.
type callNotice struct {
	kind           uint8
	number, detail uint64
}

const (
	noticeAbandoned         = notice.FirstKind + iota // the rank in detail has abandoned the call
	noticeFailed                                      // the rank in detail has failed, which ends the call
	noticeWaiting                                     // the sender waits in the call, whose digest is in detail
	noticeWaitingUnnumbered                           // the sender waits in a call that has no number
	noticeFinished                                    // the sender has finished the call, with all its sends and receives
)

// A brokenError says why a communicator's collectives can no longer run, and which rank caused it.
type brokenError struct {
	error
	rank int
}

func (d *brokenError) Unwrap() error { return d.error }

// abandon ends a call for all members, because this one cannot go on. A member that is alone is out of step with nobody.
func (c *Comm) abandon(call *call, reason error) {
	if c.Size == 1 {
		return
	}
	failure, named := errors.AsType[*core.OpError](call.err)
	reportsFailure := named && errors.Is(reason, core.ErrProcFailed) && failure.Rank >= 0 && !c.RecentlyStalled()
	c.mu.Lock()
	defer c.mu.Unlock()
	w := callNotice{noticeAbandoned, call.number, uint64(c.Rank)}
	if call.number == 0 { // a call without a number breaks the numbered ones from the next
		w.number = c.started + 1
	}
	if reportsFailure {
		w.kind, w.detail = noticeFailed, uint64(failure.Rank)
	}
	c.breakFrom(w)
}

// Abandon fails the next call at all members, without making it.
func (c *Comm) Abandon() {
	if c.Size == 1 {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.breakFrom(callNotice{noticeAbandoned, c.started + 1, uint64(c.Rank)})
}

// breakFrom fails the call that w names and all later ones, and forwards w. The caller holds mu.
func (c *Comm) breakFrom(w callNotice) {
	cause := &brokenError{core.ErrAbandoned, int(w.detail % uint64(c.Size))}
	if w.kind == noticeFailed {
		cause.error = core.ErrProcFailed
	}
	c.breakBecause(w, cause)
}

// breakBecause is breakFrom for a member that knows more than w says.
func (c *Comm) breakBecause(w callNotice, cause *brokenError) {
	if w.number >= c.brokenFrom {
		return
	}
	c.brokenFrom, c.watchdog.broke, c.cause = w.number, w, cause
	if w.kind == noticeFailed {
		c.Blame(cause.rank)
	}
	c.setBroken()
	c.Tagged.Fail(c.cause)
	c.failIfReached()
	c.interruptBroken()
	for distance := 1; distance < c.Size; distance *= 2 {
		c.notify((c.Rank+distance)%c.Size, w)
		c.notify((c.Rank+c.Size-distance)%c.Size, w)
	}
}

// failIfReached fails the messages once this member has finished the calls before the broken one. The caller holds mu.
func (c *Comm) failIfReached() {
	if c.oldest == nil && c.started+1 >= c.brokenFrom || c.oldest != nil && c.oldest.number >= c.brokenFrom {
		c.Messages.Fail(c.cause)
	}
}

func (c *Comm) notify(rank int, w callNotice) {
	c.Notices.Send(rank, notice.Notice{Kind: w.kind, Number: w.number, Body: binary.AppendUvarint(nil, w.detail), WantsAnswer: w.kind == noticeWaiting || w.kind == noticeWaitingUnnumbered})
}

func (c *Comm) handleNotice(source int, n notice.Notice) {
	detail, _ := binary.Uvarint(n.Body)
	w := callNotice{n.Kind, n.Number, detail}
	c.mu.Lock()
	defer c.mu.Unlock()
	switch w.kind {
	case noticeAbandoned, noticeFailed:
		c.breakFrom(w)
	case noticeFinished: // its messages came before this notice, so an unmatched transfer will never match
		if call := c.unfinished(w.number); call != nil {
			c.Messages.Withdraw(source, call.tag)
		}
	case notice.NoSuchChannel:
		if c.freedBy == nil {
			c.freedBy = map[int]bool{}
		}
		c.freedBy[source] = true
		for _, messages := range c.channels() {
			messages.Withdraw(source, core.AnyTag)
		}
	case noticeWaitingUnnumbered:
		if c.watchdog.broke.kind != 0 {
			c.notify(source, c.watchdog.broke)
		}
	case noticeWaiting:
		switch call := c.unfinished(w.number); {
		case w.number >= c.brokenFrom && c.watchdog.broke.kind != 0:
			c.notify(source, c.watchdog.broke)
		case c.brokenFrom == 0: // the sender will learn of the revocation
		case call != nil && w.detail != call.digest:
			c.breakBecause(callNotice{noticeAbandoned, call.number, uint64(c.Rank)}, &brokenError{errDisagreement, source})
		case call == nil && w.number <= c.started:
			c.notify(source, callNotice{kind: noticeFinished, number: w.number})
		}
	}
}

// The watchdog's interval starts at the minimum, and doubles while the same call is waiting.
const minInterval, maxInterval = 100 * time.Millisecond, time.Second

// A watchdog notices a call that is waiting. Its timer runs only while calls are being made.
type watchdog struct {
	timer    *time.Timer
	running  bool
	interval time.Duration
	lastSeen uint64     // the number of the oldest unfinished call, or else of the latest, at the previous check
	broke    callNotice // the notice that broke the communicator
}

func (w *watchdog) start() {
	w.running, w.interval = true, minInterval
	w.timer.Reset(minInterval)
}

func (c *Comm) watch() {
	c.mu.Lock()
	defer c.mu.Unlock()
	w, number := &c.watchdog, c.started
	if c.oldest != nil {
		number = c.oldest.number
	}
	switch {
	case number >= c.brokenFrom || number == w.lastSeen && c.oldest == nil:
		w.running = false
		return
	case number != w.lastSeen:
		w.lastSeen, w.interval = number, minInterval
	default:
		for _, rank := range c.Messages.Awaited() {
			c.notify(rank, callNotice{noticeWaiting, number, c.oldest.digest})
		}
		w.interval = min(2*w.interval, maxInterval)
	}
	w.timer.Reset(w.interval)
}

// watchUnnumbered is the watchdog for a call that has no number. It runs until stop is called.
func (c *Comm) watchUnnumbered(messages pml.Comm) (stop func()) {
	stopped := make(chan struct{})
	var watcher sync.WaitGroup
	watcher.Go(func() {
		for interval := minInterval; ; interval = min(2*interval, maxInterval) {
			select {
			case <-stopped:
				return
			case <-time.After(interval):
			}
			for _, rank := range messages.Awaited() {
				c.notify(rank, callNotice{kind: noticeWaitingUnnumbered})
			}
		}
	})
	return func() {
		close(stopped)
		watcher.Wait()
	}
}

// withdrawnFrom explains why handleNotice cancelled a transfer with a rank.
func (c *Comm) withdrawnFrom(rank int) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.freedBy[rank] {
		return fmt.Errorf("%w: it has freed the communicator", core.ErrAbandoned)
	}
	return fmt.Errorf("%w, and it has gone past this call", errDisagreement)
}
