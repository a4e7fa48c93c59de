package cm

import (
	"fmt"
	"slices"
	"time"

	"github.com/volley/volley/internal/core"
)

// explainTime is how long a link gets to explain the transport's error: the peer may just have closed.
const explainTime = time.Second

// after replaces the peer's timer with one that calls f, with the lock held, unless f is nil.
func (p *peer) after(wait time.Duration, f func()) {
	if p.timer != nil {
		p.timer.Stop()
	}
	p.timer = nil
	if f == nil {
		return
	}
	var timer *time.Timer
	timer = time.AfterFunc(wait, func() {
		p.layer.Engine.Do(func() {
			if p.timer == timer {
				f()
			}
		})
	})
	p.timer = timer
}

// suspect acts on an error from the transport. Something is lost, so nothing more may be sent.
func (p *peer) suspect(err error) { p.failAfter(explainTime, err) }

// failAfter stops using the transport for the peer, and breaks its links after wait.
func (p *peer) failAfter(wait time.Duration, err error) {
	if l := p.layer; !p.broken {
		p.broken, p.Eager = true, -1
		p.after(wait, func() {
			p.Break(fmt.Errorf("%w: %s: %v", core.ErrProcFailed, l.name, err)) //nolint:errorlint // a transport's errors are no part of the API
		})
	}
}

// Fail implements pml.Layer.
func (l *Layer) Fail(name core.Name, cause error) core.Fate {
	if name == l.Directory.Self() {
		_ = l.halt(cause) // cause is what callers hear
	}
	fate := l.BML.Fail(name, cause)
	l.Engine.Do(l.review)
	return fate
}

// drop ends all that needs the peer. Messages that arrived whole stay. A request whose buffer the transport still
// has ends when that lets go: see [bulkEndpoints].
func (p *peer) drop() {
	l, err := p.layer, p.SendErr()
	if p.connected && !p.self && l.transport != nil {
		l.transport.Disconnect(p.handle)
	}
	p.dropped, p.broken, p.Eager, p.asleep = true, true, -1, false
	delete(l.numbered, p.number)
	p.FailQueued()
	for send := range p.Sends.All() {
		send.Protocol.(*sendOp).outlivePeer(err)
	}
	p.FailAnnounced()
	p.takeReceipt(p.piecesSent)
	for _, n := range l.table { // a freed communicator's receives are found nowhere else
		if n.purpose == posting && n.peer == p && n.cancelErr != nil {
			n.receive.Cancel(n.cancelErr)
		}
	}
	for p.wanted.Len() > 0 {
		p.wanted.Pop().endFetch(err)
	}
	for _, m := range slices.Clone(p.moving) {
		m.abandonFetch(err)
	}
	p.after(0, nil)
	if p.receiptTimer != nil {
		p.receiptTimer.Stop()
	}
	p.endFlush()
}
