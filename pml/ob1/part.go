package ob1

import (
	"context"
	"slices"
	"time"

	"github.com/volley/volley/internal/core"
	"github.com/volley/volley/pml/ob1/wire"
)

// A process that parts from a peer asks the peer to shut their links down. So once its own have ended,
// it knows that the peer has let go too, and will not take the end for that of a later meeting.

// Widen has the transports listen for other hosts.
func (l *Layer) Widen() error { return l.bml.Widen() }

// Part starts to end the links to peers that the directory no longer knows, and so makes no new ones.
func (l *Layer) Part(names []core.Name) {
	l.engine.Lock()
	defer l.engine.Unlock()
	for _, name := range names {
		l.part(name)
	}
}

func (l *Layer) part(name core.Name) {
	if p := l.peers[name]; p != nil && !p.parting {
		p.parting = true
		p.tell(wire.Header{Kind: wire.Leave})
		p.advanceNow()
	}
}

// Forget waits for those of the peers that are parting or being connected to, and drops them and any that has ended. One that
// failed stays failed.
func (l *Layer) Forget(ctx context.Context, names []core.Name) error {
	l.engine.Lock()
	defer l.engine.Unlock()
	for _, name := range names {
		err := l.until(ctx, func() bool {
			p := l.peers[name]
			return p == nil || !p.Connecting() && (!p.parting || len(p.Links) == 0)
		})
		if err != nil {
			return err
		}
		l.engine.Poll() // which ends a link that the peer has just refused
		p := l.peers[name]
		if p != nil && (p.parting || p.Err() != nil) && len(p.Links) == 0 && !p.Connecting() && !slices.Contains(l.failures, name) {
			if l.guest != nil {
				l.guest.Forgot(name)
			}
			p.notices = outbox{}
			delete(l.peers, name)
			l.bml.Forget(p.Peer)
			l.listener.Changed(name, core.Present)
		}
	}
	return nil
}

// Drain waits until no operation is pending.
func (c *Comm) Drain(ctx context.Context) error {
	c.layer.engine.Lock()
	defer c.layer.engine.Unlock()
	return c.layer.until(ctx, c.idle)
}

func (c *Comm) idle() bool {
	if !c.posted.Empty() || !c.probes.Empty() {
		return false
	}
	for _, p := range c.layer.peers {
		for op := range p.receives.All() {
			if op.comm == c {
				return false
			}
		}
		if slices.ContainsFunc(p.unfinishedSends(nil), func(op *sendOp) bool { return op.comm == c }) {
			return false
		}
	}
	return true
}

// until makes progress, and looks at a condition less and less often, so that the message path need not
// tell it of changes.
func (l *Layer) until(ctx context.Context, done func() bool) error {
	for pause := 50 * time.Microsecond; !done(); pause = min(2*pause, 20*time.Millisecond) {
		if l.closed != nil {
			return l.closed
		} else if ctx.Err() != nil {
			return ctx.Err()
		}
		brief, cancel := context.WithTimeout(ctx, pause)
		w := l.engine.NewWaiter()
		w.Expect()
		l.engine.Wait(brief, w)
		cancel()
	}
	return nil
}
