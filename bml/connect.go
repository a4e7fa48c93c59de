package bml

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/volley/volley/btl"
	"github.com/volley/volley/internal/core"
	"github.com/volley/volley/modex"
)

const greetingKey = "pml"

// A contact is the outcome of trying to reach a peer.
type contact struct {
	greeting []byte       // nil if it could not be read
	tier     []*transport // those that reached it
	attempts []string     // why the others did not
	gone     bool
}

// Connect starts to find a route to p, unless that is done, under way or hopeless. It never waits.
func (p *Peer) Connect() {
	b := p.bml
	if p.Route != nil || p.connecting != nil || p.Err() != nil || b.stopped != nil {
		return
	}
	ctx, cancel := context.WithCancel(b.ctx)
	p.connecting = cancel
	b.workers.Go(func() {
		defer cancel()
		c := b.reach(ctx, p.Name)
		b.Engine.Do(func() { b.settle(p, c) })
	})
}

// Greeting reads and vets what a peer's message layer published. It is called without the lock.
func (b *BML) Greeting(ctx context.Context, peer core.Name) ([]byte, error) {
	greeting, err := b.Directory.Record(ctx, peer, greetingKey)
	if err != nil {
		return nil, fmt.Errorf("reading its record: %w", err)
	}
	return greeting, b.vet(greeting)
}

// reach tries the transports in order of exclusivity, and stops below the first that succeeds.
func (b *BML) reach(ctx context.Context, peer core.Name) (c contact) {
	records := b.Directory
	_, err := records.Host(ctx, peer) // so that errors can name the host
	if err == nil {
		c.greeting, err = b.Greeting(ctx, peer)
	} else {
		err = fmt.Errorf("reading its record: %w", err)
	}
	if err != nil {
		return contact{attempts: []string{err.Error()}}
	}
	for _, t := range b.opened {
		if c.tier != nil && t.info.Exclusivity < c.tier[0].info.Exclusivity {
			break
		}
		record, err := records.Record(ctx, peer, t.recordKey())
		if errors.Is(err, modex.ErrNoRecord) {
			err = errors.New("the peer does not offer it")
		} else if err == nil {
			err = t.Connect(ctx, peer, record)
		}
		if err == nil {
			c.tier = append(c.tier, t)
			continue
		}
		c.attempts = append(c.attempts, fmt.Sprintf("%s: %v", t.info.Name, err))
		if errors.Is(err, btl.ErrGone) {
			c.gone = true
			break // its other addresses may have new owners by now
		}
	}
	if len(b.opened) == 0 {
		c.attempts = []string{"no transport but self is in use"}
	}
	return c
}

// settle acts on the outcome of reach.
func (b *BML) settle(p *Peer, c contact) {
	p.connecting = nil
	tried := strings.Join(c.attempts, "; ")
	switch {
	case b.stopped != nil || p.Failure != nil || p.met && len(p.Links) == 0:
		p.endIfUnlinked()
		return
	case len(p.Links) > 0 && c.greeting != nil:
		p.Greeting, p.Route = c.greeting, chooseRoute(p.Links, c.tier)
		p.batcher, _ = p.Route[0].Link.(btl.Batcher)
		b.Logger.Debug("volley: route chosen", "peer", p.Name, "transports", p.transports, "passed over", tried)
	case c.gone:
		p.Ended = fmt.Errorf("%w, or closed before first contact: %s", core.ErrProcFailed, tried)
		b.Directory.NoteGone(p.Name)
	default:
		p.Unroutable = fmt.Errorf("%w: %s", core.ErrUnreachable, tried)
	}
	p.changed()
}

// chooseRoute returns the links of the tier, widest first. If only the peer could connect, any
// link will do.
func chooseRoute(links []*Link, tier []*transport) []*Link {
	route := slices.DeleteFunc(slices.Clone(links), func(l *Link) bool { return !slices.Contains(tier, l.transport) })
	if len(route) == 0 {
		route = slices.Clone(links)
	}
	slices.SortStableFunc(route, func(x, y *Link) int { return cmp.Compare(y.Limits.Bandwidth, x.Limits.Bandwidth) })
	return route
}

func (b *BML) attach(t *transport, name core.Name, raw btl.Link) (btl.Sink, error) {
	limits := raw.Limits()
	switch {
	case b.stopped != nil:
		return nil, context.Cause(b.ctx)
	case !b.Directory.Knows(name):
		return nil, fmt.Errorf("%v is not a member of this job", name)
	case limits.MaxFrame < btl.MinFrame:
		return nil, fmt.Errorf("the link takes frames of %d bytes; the least is %d", limits.MaxFrame, btl.MinFrame)
	}
	p := b.Peer(name)
	if p.Ended != nil || p.Failure != nil && p.met {
		return nil, p.Err()
	} else if p.Failure != nil { // see connectGrace
		b.workers.Go(func() { b.Engine.Do(p.abort) })
	}
	if !p.met && p.connecting == nil && name != b.Directory.Self() {
		b.workers.Go(func() { _, _ = b.Directory.Host(b.ctx, name) }) // so that errors can name the host
	}
	if !t.linked {
		t.linked, b.linked = true, append(b.linked, t.Transport)
	}
	l := &Link{Link: raw, Limits: limits, Peer: p, transport: t, bml: b}
	p.Links, p.met, p.Unroutable = append(p.Links, l), true, nil
	if !slices.Contains(p.transports, t.info.Name) {
		p.transports = append(p.transports, t.info.Name)
	}
	b.links++
	b.Engine.Connected()
	l.openSinks()
	return l, nil
}
