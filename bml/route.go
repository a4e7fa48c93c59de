package bml

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/volley/volley/btl"
	"github.com/volley/volley/internal/core"
	"github.com/volley/volley/internal/oob"
)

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
	resumable, _ := raw.(btl.Resumable)
	if p := b.peers[name]; p != nil && resumable != nil {
		if m := p.menders[railOf(t, resumable)]; m != nil {
			return m.resume(t, raw)
		}
	}
	limits, leastFrame := raw.Limits(), btl.MinFrame
	if resumable != nil {
		leastFrame += btl.MaxHeader
	}
	switch {
	case b.stopped != nil:
		return nil, context.Cause(b.ctx)
	case !b.Directory.Knows(name):
		return nil, fmt.Errorf("%v is not a member of this job", name)
	case limits.MaxFrame < leastFrame:
		return nil, fmt.Errorf("the link takes frames of %d bytes; the least is %d", limits.MaxFrame, leastFrame)
	}
	p := b.Peer(name)
	switch {
	case p.Failure != nil && (p.Ended != nil || p.met):
		return nil, oob.Mark(p.Failure, btl.ErrGone) // a goodbye would say that this process has closed
	case p.Ended != nil:
		return nil, p.Ended
	case p.Failure != nil: // see connectGrace
		b.later(p.abort)
	}
	if !p.met && p.dial == nil && name != b.Directory.Self() {
		b.workers.Go(func() { _, _ = b.Directory.Host(b.ctx, name) }) // so that errors can name the host
	}
	p.noteLink(t, raw)
	l := &Link{Link: raw, Limits: limits, Peer: p, transport: t, bml: b}
	var sink btl.Sink = l
	if resumable != nil {
		l.mender, l.Link, sink = p.newMender(railOf(t, resumable), raw)
		l.Limits = l.mender.Limits()
		l.mender.SetSink(l)
	}
	p.Links, p.met = append(p.Links, l), true
	if len(p.Links) == 1 {
		p.batcher, _ = l.Link.(btl.Batcher)
	}
	if p.dial != nil {
		p.dial.hurry()
	}
	if p.missed && p.fate == core.Present {
		p.missed = false
		b.onFate(name, core.Present)
	}
	b.links++
	b.Engine.Connected()
	l.openSinks()
	return sink, nil
}

// noteLink has every Poll look at the transport of a new link, and keeps what [BML.Contact] tells of it.
func (p *Peer) noteLink(t *transport, raw btl.Link) {
	encrypter, _ := raw.(btl.Encrypter)
	p.encrypted = encrypter != nil && encrypter.Encrypted() && (p.encrypted || !p.met)
	p.bml.pollAlways(t)
	if !slices.Contains(p.transports, t.info.Name) {
		p.transports = append(p.transports, t.info.Name)
	}
}

// pollAlways has every Poll look at a transport.
func (b *BML) pollAlways(t *transport) {
	if !t.linked {
		t.linked, b.linked = true, append(b.linked, t.Transport)
	}
}
