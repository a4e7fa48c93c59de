package cm

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/volley/volley/internal/core"
)

const (
	// verdictTime is how long a link gets to explain the transport's error: the peer may just have closed.
	verdictTime = time.Second
	// settleTime is how long the transport gets to give back a buffer that a peer which is gone was filling.
	settleTime = time.Second
)

// sendErr says why nothing can be sent to p, or is nil.
func (p *peer) sendErr() error { return cmp.Or(p.layer.closed, p.Err(), p.err) }

// after replaces the peer's timer with one that calls f, with the lock held, unless f is nil.
func (p *peer) after(wait time.Duration, f func()) {
	if p.timer != nil {
		p.timer.Stop()
	}
	if p.timer = nil; f == nil {
		return
	}
	var timer *time.Timer
	timer = time.AfterFunc(wait, func() {
		p.layer.engine.Do(func() {
			if p.timer == timer {
				f()
			}
		})
	})
	p.timer = timer
}

// giveUp ends a contact that has carried no message.
func (p *peer) giveUp(err error) {
	p.err, p.broken = err, true
	(*events)(p.layer).Stir()
}

// suspect acts on an error from the transport. Something is lost, so nothing more may be sent.
func (p *peer) suspect(err error) { p.condemn(verdictTime, err) }

func (p *peer) condemn(wait time.Duration, err error) {
	if l := p.layer; !p.broken {
		p.broken, p.eager = true, -1
		p.after(wait, func() {
			l.host.Fail(p.Peer, fmt.Errorf("%w: %s: %v", core.ErrProcFailed, l.name, err)) //nolint:errorlint // a transport's errors are no part of the API
		})
	}
}

// Fail breaks with a peer for good, unless it has closed, and returns its fate. If the peer is this
// process, it breaks with all, and every operation fails with cause.
func (l *Layer) Fail(name core.Name, cause error) core.Fate {
	if name == l.directory.Self() {
		_ = l.halt(cause) // cause is what callers hear
	}
	fate := l.Layer.Fail(name, cause)
	l.engine.Do(l.review)
	return fate
}

func (e *events) Stir() {
	e.stale = true
	e.engine.Expedite()
}

// review fails what waits in vain, once all that has arrived is here.
func (l *Layer) review() {
	l.stale = false
	l.pump(drainBatch * drainBatch)
	l.disturb()
	for _, p := range l.peers {
		switch {
		case p.buried:
		case p.Ended != nil || p.Failure != nil || p.err != nil:
			p.bury()
		case p.Unroutable != nil && p.hello == nil: // it may yet connect by itself, and will then need a Hello
			delete(l.numbered, p.number)
			p.number = 0
			p.failUnstarted()
			p.endFlush()
		}
	}
	for _, c := range l.comms {
		for op := range c.waiting() {
			if err := c.expect(op.source); err != nil {
				op.retract(err)
			}
		}
	}
}

func (p *peer) failUnstarted() {
	for op := range p.backlog.All() {
		p.backlog.Remove(&op.node)
		op.end(p.sendErr())
	}
	p.finishWarming()
}

// bury ends all that needs the peer. Messages that arrived whole stay.
func (p *peer) bury() {
	l, err := p.layer, p.sendErr()
	if p.connected && !p.self && l.transport != nil {
		l.transport.Disconnect(p.handle)
	}
	p.buried, p.broken, p.eager, p.asleep = true, true, -1, false
	delete(l.numbered, p.number)
	p.failUnstarted()
	for op := range p.sends.All() {
		op.end(err)
	}
	for _, n := range l.table { // a freed communicator's receives are found nowhere else
		if n.purpose == posting && n.peer == p && n.receive.doom != nil {
			n.receive.retract(n.receive.doom)
		}
	}
	for _, m := range p.unmatched {
		if m.data == nil {
			m.discard()
		}
	}
	for p.wanted.Len() > 0 {
		p.wanted.Pop().endFetch(err)
	}
	for _, m := range slices.Clone(p.moving) {
		m.abandonFetch(err)
	}
	if p.after(0, nil); len(p.moving) > 0 {
		p.after(settleTime, func() {
			for len(p.moving) > 0 {
				p.moving[0].endFetch(err)
			}
		})
	}
	p.endFlush()
}
