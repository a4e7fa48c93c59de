package bml

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/volley/volley/btl"
	"github.com/volley/volley/internal/core"
	"github.com/volley/volley/internal/oob"
)

// This file decides, for every transport and layer, which of three states a peer without a link is in. It has closed or
// failed only if a launcher or a detector says so. Otherwise it is out of reach just now, which is not remembered.

// A dial is first contact in the making. The lock guards it.
type dial struct {
	cancel context.CancelCauseFunc // interrupts an attempt; with btl.ErrGone it says no goodbye
	wake   chan struct{}           // ends the pause between two
	retry  oob.Retry
	began  time.Time

	wanted    bool   // by this process, and not only by the peer
	moot      bool   // the peer has closed or failed, so no further attempt is made
	called    bool   // the peer has been asked to dial back
	vouched   bool   // a launcher has taken that call, and so would tell if the peer had left
	refused   bool   // the last attempt found nothing listening, and nobody vouches for the peer
	shortened bool   // to verdictTime
	ours      string // why the last attempt failed
	theirs    string // why the peer's did
}

// verdictTime is how long heartbeats get to say that a peer which has surely gone has failed.
const verdictTime = time.Second

// slowestStart keeps a transport whose Connect never returns from hiding a stopped peer from heartbeats.
const slowestStart = 30 * time.Second

// Connect starts to find a route to p, unless that is done, under way or hopeless. It never waits.
func (p *Peer) Connect() {
	if p.Route == nil && p.Err() == nil && p.bml.stopped == nil {
		p.want()
	}
}

func (p *Peer) want() {
	if d := p.startDial(); !d.wanted {
		d.wanted, d.retry = true, oob.NewRetry(p.bml.Timeout)
	}
}

func (p *Peer) startDial() *dial {
	if b := p.bml; p.dial == nil {
		ctx, cancel := context.WithCancelCause(b.ctx)
		d := &dial{cancel: cancel, wake: make(chan struct{}, 1), retry: oob.NewRetry(b.Timeout), began: time.Now()}
		p.dial = d
		b.workers.Go(func() { p.keepTrying(ctx, d) })
	}
	return p.dial
}

func (d *dial) hurry() {
	select {
	case d.wake <- struct{}{}:
	default:
	}
}

// end makes no further attempt, and interrupts the present one after grace. The peer may have attached its end of that,
// and sent on it.
func (d *dial) end(grace time.Duration, cause error) {
	d.moot = true
	d.hurry()
	time.AfterFunc(grace, func() { d.cancel(cause) })
}

// keepTrying runs without the lock, until it has settled the peer.
func (p *Peer) keepTrying(ctx context.Context, d *dial) {
	defer d.cancel(nil)
	b := p.bml
	for last, settled := false, false; !settled; {
		a := p.tryAndCall(ctx, d, last)
		var pause time.Duration
		b.Engine.Do(func() {
			d.ours, pause = b.explain(a), d.retry.Pause()
			settled = p.settleIf(ctx.Err() != nil || p.isFinal(a), a)
		})
		if settled {
			return
		}
		p.call(d)
		select {
		case <-time.After(pause):
		case <-d.wake:
		case <-ctx.Done():
		}
		b.Engine.Do(func() { last, settled = d.retry.Begin(), p.settleIf(d.moot || ctx.Err() != nil, a) })
	}
}

// tryAndCall makes one attempt. While that waits for a peer that seems stopped, it asks now and then whether the peer has left.
func (p *Peer) tryAndCall(ctx context.Context, d *dial, last bool) attempt {
	defer every(p.bml.Timeout, func() { p.call(d) })()
	return p.bml.try(ctx, p.Name, last)
}

// every calls f after each period, until stop has returned. It needs no goroutine before the first call.
func every(period time.Duration, f func()) (stop func()) {
	stopping, stopped := make(chan struct{}), make(chan struct{})
	first := time.AfterFunc(period, func() {
		defer close(stopped)
		for {
			f()
			select {
			case <-time.After(period):
			case <-stopping:
				return
			}
		}
	})
	return func() {
		if !first.Stop() {
			close(stopping)
			<-stopped
		}
	}
}

// isFinal reports whether there is no point in another attempt.
func (p *Peer) isFinal(a attempt) bool {
	b, d := p.bml, p.dial
	refused, gone := a.refused()
	d.refused = refused && d.called && !d.vouched && !p.met
	if d.refused && gone {
		if !b.Heartbeats {
			return true
		}
		if !d.shortened {
			d.shortened, p.missed = true, true
			d.retry.Shorten(verdictTime)
			b.onFate(p.Name, core.Vanished)
		}
	}
	causes := a.causes()
	return p.met || causes == nil || d.retry.Over(errors.Join(causes...))
}

func (p *Peer) settleIf(final bool, a attempt) bool {
	if final {
		p.settle(a)
	}
	return final
}

// settle ends the dial.
func (p *Peer) settle(a attempt) {
	b, d := p.bml, p.dial
	p.dial = nil
	switch {
	case len(p.Links) > 0 && a.greeting != nil && b.stopped == nil && p.Failure == nil:
		p.Greeting, p.Route = a.greeting, chooseRoute(p.Links, a.tier)
		p.batcher, _ = p.Route[0].Link.(btl.Batcher)
		b.Logger.Debug("volley: route chosen", "peer", p.Name, "transports", p.transports, "encrypted", p.encrypted, "passed over", b.explain(a))
		b.warnOfMisses(p, a)
		p.changed()
	case b.stopped != nil || p.Failure != nil || len(p.Links) == 0 && (p.met || d.moot):
		p.endIfUnlinked()
	case p.blamed:
		p.Break(fmt.Errorf("%w: another rank says so, and it cannot be reached: %s", core.ErrProcFailed, d.ours))
	case d.wanted:
		p.miss(d, a.fate(d.vouched))
	default:
		p.forgetIfDropped()
	}
}

// miss fails what waits for the peer, and remembers nothing.
func (p *Peer) miss(d *dial, fate core.Fate) {
	why := d.obstacle()
	if fate == core.Vanished {
		why = "it seems to have left, and no launcher says whether it called Close: " + why
	}
	p.Unroutable, p.Vanished, p.missed = fmt.Errorf("%w: %s", core.ErrUnreachable, why), fate == core.Vanished, true
	p.bml.onFate(p.Name, fate)
	p.changed()
	p.Unroutable, p.Vanished = nil, false
}

// Obstacle says why first contact has not succeeded so far, or is empty.
func (p *Peer) Obstacle() string {
	if p.dial == nil || p.met {
		return ""
	}
	return p.dial.obstacle()
}

func (d *dial) obstacle() string {
	if d.theirs == "" {
		return d.ours
	}
	return fmt.Sprintf("%s; and from its end: %q", d.ours, d.theirs)
}

// Delayed reports whether the wait for a peer is not that peer's doing: first contact is under way, the network is stalled, or
// this process's poller hangs. The first two end by themselves, with a verdict if need be. It takes the lock.
func (b *BML) Delayed(name core.Name) bool {
	b.Engine.Lock()
	defer b.Engine.Unlock()
	p := b.peers[name]
	if p != nil && p.Connecting() && !p.met {
		return time.Since(p.dial.began) < 3*b.Timeout+slowestStart
	}
	return p != nil && p.stalled() || b.Engine.HeldUp(b.Timeout/20)
}

// Refuses reports whether first contact finds nothing listening, and no launcher can say why. It takes the lock.
func (b *BML) Refuses(name core.Name) bool {
	b.Engine.Lock()
	defer b.Engine.Unlock()
	p := b.peers[name]
	return p != nil && p.Connecting() && p.dial.refused
}

func (p *Peer) stalled() bool {
	return slices.ContainsFunc(p.Links, func(l *Link) bool {
		staller, watched := l.Link.(btl.Staller)
		return watched && staller.Stalled()
	})
}
