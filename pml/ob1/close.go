package ob1

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/volley/volley/btl"
	"github.com/volley/volley/internal/core"
)

// abortTime is ample for aborted links to end, unless a stopped peer is half-way through a write
// to this process's memory.
const abortTime = time.Second

// Close fails what is pending, waits until live peers hold every send that has completed, and
// releases the transports. It is called once, and so is Abort, but not both.
func (l *Layer) Close() error {
	l.engine.Lock()
	l.bml.Seal(core.ErrClosed)
	l.failPending(core.ErrClosed)
	for _, p := range l.peers {
		p.schedule()
	}
	var err error
	if !l.awaitUnlinked(l.timeout) {
		err = fmt.Errorf("%w: no progress for %v (failure_timeout) with %s", os.ErrDeadlineExceeded, l.timeout, l.linkedPeers())
		l.abortLinks()
	}
	return l.release(err)
}

// Abort breaks every link, as a crash would, and releases the transports.
func (l *Layer) Abort() error {
	l.engine.Lock()
	l.bml.Seal(btl.ErrGone)
	l.failPending(core.ErrClosed)
	l.abortLinks()
	return l.release(nil)
}

func (l *Layer) abortLinks() {
	for _, p := range l.peers {
		p.shut = true
		p.Abort()
	}
}

// release unlocks. A link that cannot end yet keeps its buffers, and is seen to in the background.
func (l *Layer) release(err error) error {
	if l.awaitUnlinked(abortTime) {
		l.engine.Unlock()
		return errors.Join(err, l.bml.Close())
	}
	l.engine.Unlock()
	go func() {
		l.engine.Lock()
		for !l.awaitUnlinked(time.Hour) {
			continue
		}
		l.engine.Unlock()
		_ = l.bml.Close() // nobody is left to tell
	}()
	return err
}

// failPending fails every operation whose buffer no link or peer can touch. The others fail when
// their peer's last link has ended.
func (l *Layer) failPending(err error) {
	l.closed = err
	if l.rider != nil {
		l.rider.Stop(err)
	}
	for _, p := range l.peers {
		p.eager, p.receivable = -1, false
		for op := p.backlog.first; op != nil; {
			next := op.next
			if op.copied == nil { // TrySend has reported the others as sent
				p.backlog.remove(op)
				op.fail(err)
			}
			op = next
		}
		for op := range p.sends.All() {
			if op.state == announced && len(op.key) == 0 {
				op.fail(err)
			}
		}
		p.finishWarming()
	}
	for _, c := range l.comms {
		c.failReceives(err)
	}
}

// shutDownIfFlushed ends a closing layer's links to p once they have taken all that is owed.
func (p *peer) shutDownIfFlushed() (work int) {
	if p.shut || p.controls.Len()+p.notices.Len() > 0 || p.backlog.first != nil {
		return 0
	}
	p.shut = true
	for _, link := range p.Links {
		link.Shutdown()
	}
	return 1
}

// awaitUnlinked reports whether every link ended before patience passed without progress.
func (l *Layer) awaitUnlinked(patience time.Duration) bool {
	const looks = 4
	for stalls := 0; l.bml.Links() > 0; {
		if stalls == looks {
			return false
		}
		before := l.engine.Work()
		ctx, cancel := context.WithTimeout(context.Background(), patience/looks)
		l.unlinked = l.engine.NewWaiter()
		l.unlinked.Expect()
		l.engine.Expedite()
		l.engine.Wait(ctx, l.unlinked)
		l.unlinked = nil
		cancel()
		if stalls++; l.engine.Work() != before {
			stalls = 0
		}
	}
	return true
}

func (l *Layer) linkedPeers() string {
	var peers []string
	for name, p := range l.peers {
		if len(p.Links) > 0 {
			peers = append(peers, fmt.Sprintf("rank %d on %s", name.Rank, l.directory.KnownHost(name)))
		}
	}
	slices.Sort(peers)
	return strings.Join(peers, ", ")
}
