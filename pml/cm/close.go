package cm

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/volley/volley/internal/core"
	"github.com/volley/volley/pml/cm/wire"
)

// The end of a link says that nothing more will come. So before a process lets one end, it has the peer
// confirm that it holds all that went by the transport.
type flushing struct {
	unflushed  bool // it may lack something that has been reported as sent
	flush      flushPhase
	flushAsked bool
	parting    bool // the links are to end after the flush
}

type flushPhase uint8

const (
	noFlush flushPhase = iota
	flushDue
	flushSent
)

func (p *peer) startFlush() {
	if p.flush == noFlush && !p.self && !p.buried && (p.unflushed || p.copies > 0) {
		p.flush = flushDue
		p.flushIfDue()
	}
}

func (p *peer) flushIfDue() {
	if p.flush == flushDue && p.copies == 0 && p.slots == 0 {
		p.flush, p.unflushed = flushSent, false
		p.tell(wire.Header{Kind: wire.Flush})
	}
}

func (p *peer) answerFlush() {
	if p.flushAsked && !slices.ContainsFunc(p.moving, func(m *message) bool { return m.sound && m.loan != nil }) {
		p.flushAsked = false
		p.tell(wire.Header{Kind: wire.Flushed})
	}
}

func (p *peer) endFlush() {
	l := p.layer
	if p.flush = noFlush; p.parting {
		p.parting = false
		l.host.Part(p.Name)
	}
	if l.flushed != nil {
		l.engine.Interrupt(l.flushed)
	}
}

// Part starts to end the links to peers that the directory no longer knows.
func (l *Layer) Part(names []core.Name) {
	l.engine.Do(func() {
		for _, name := range names {
			if p := l.peers[name]; p == nil {
				l.host.Part(name)
			} else if p.parting = true; p.flush == noFlush {
				if p.startFlush(); p.flush == noFlush {
					p.endFlush()
				}
			}
		}
	})
}

// Forget waits for those of the peers that are parting, and drops them and any that has ended.
func (l *Layer) Forget(ctx context.Context, names []core.Name) error {
	l.engine.Lock()
	err := l.host.Until(ctx, func() bool {
		return !slices.ContainsFunc(names, func(name core.Name) bool { return l.peers[name] != nil && l.peers[name].parting })
	})
	l.engine.Unlock()
	if err != nil {
		return err
	}
	return l.Layer.Forget(ctx, names)
}

func (e *events) Forgot(name core.Name) {
	if p := e.peers[name]; p != nil {
		if (*Layer)(e).review(); !p.buried {
			p.err = core.ErrPeerClosed
			p.bury()
		}
		delete(e.peers, name)
	}
}

// Close fails what is pending, waits until live peers hold every send that has completed, and
// releases the transports. It is called once, and so is Abort, but not both.
func (l *Layer) Close() error {
	l.engine.Lock()
	l.failPending(core.ErrClosed)
	for _, p := range l.peers {
		p.startFlush()
	}
	err := l.awaitFlushes()
	l.engine.Unlock()
	if err != nil { // a goodbye would say that nothing is missing
		return errors.Join(err, l.Abort())
	}
	return errors.Join(l.halt(core.ErrClosed), l.Layer.Close())
}

// Abort ends the layer as a crash would.
func (l *Layer) Abort() error { return errors.Join(l.halt(core.ErrClosed), l.Layer.Abort()) }

func (l *Layer) awaitFlushes() error {
	for since, work := time.Now(), l.traffic(); ; {
		var late []string
		for name, p := range l.peers {
			if p.flush != noFlush {
				late = append(late, fmt.Sprintf("rank %d on %s", name.Rank, l.directory.KnownHost(name)))
			}
		}
		switch {
		case late == nil:
			return nil
		case l.traffic() != work:
			since, work = time.Now(), l.traffic()
		case time.Since(since) >= l.timeout:
			slices.Sort(late)
			return fmt.Errorf("%w: no progress for %v (failure_timeout) with %s", os.ErrDeadlineExceeded, l.timeout, strings.Join(late, ", "))
		}
		ctx, cancel := context.WithTimeout(context.Background(), l.timeout/4)
		l.flushed = l.engine.NewWaiter()
		l.flushed.Expect()
		l.engine.Wait(ctx, l.flushed)
		l.flushed = nil
		cancel()
	}
}

// traffic changes while a flush makes progress.
func (l *Layer) traffic() (count int) {
	for _, p := range l.peers {
		if p.flush != noFlush {
			count += p.sent
		}
	}
	return count
}

// failPending fails every operation whose buffer the transport does not have. The others fail when it
// gives that back. TrySend's copies go on, in both directions.
func (l *Layer) failPending(err error) {
	if l.closed != nil {
		return
	}
	l.closed = err
	for _, c := range l.comms {
		c.failReceives(err)
	}
	for _, p := range l.peers {
		p.eager = -1
		p.failUnstarted()
		for op := range p.sends.All() {
			if !op.copied && op.loan == nil {
				op.end(err)
			}
		}
		for range p.wanted.Len() {
			if m := p.wanted.Pop(); m.kind == wire.Copy {
				p.wanted.Push(m)
			} else {
				m.endFetch(err)
			}
		}
		for _, m := range slices.Clone(p.moving) {
			if m.kind != wire.Copy {
				m.abandonFetch(err)
			}
		}
	}
}

// halt closes the transport, and fails all that is left. It is called without the lock.
func (l *Layer) halt(cause error) (err error) {
	l.halting.Lock()
	defer l.halting.Unlock()
	if l.transport == nil {
		return nil
	}
	l.engine.Start((*events)(l), l.host.Descriptors())
	l.engine.Do(func() {
		l.failPending(cause)
		err = l.close()
		for _, p := range l.peers {
			p.bury()
		}
		for _, n := range l.table {
			n.pinner.Unpin()
		}
		if l.alarm != nil {
			l.alarm.Stop()
		}
	})
	return err
}
