package bml

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/volley/volley/btl"
	"github.com/volley/volley/internal/core"
)

// A Peer is another process, or this one. Only the BML writes its fields.
type Peer struct {
	Name core.Name

	// Links are those that have not ended, whichever side made them. Met says that there has been one.
	Links []*Link
	Met   bool

	// Route is the endpoint: the links on which to send, once Connect has chosen them. The first
	// carries whatever has to stay in order. Greeting is what the peer's message layer published.
	Route    []*Link
	Greeting []byte

	// Unroutable says why Connect found no route. The peer may yet connect by itself.
	Unroutable error
	// Failure is that of the first link that broke, or the cause given to Fail.
	Failure error
	// Ended says why nothing more will come from the peer. It is set once, after its last frame.
	Ended error

	connecting context.CancelFunc // nil unless Connect is at work
	transports []string
}

// Peer returns the peer with the given name, without reading its record or connecting.
func (b *BML) Peer(name core.Name) *Peer {
	p := b.peers[name]
	if p == nil {
		p = &Peer{Name: name}
		b.peers[name] = p
	}
	return p
}

// Err says why nothing can be sent to the peer, or is nil.
func (p *Peer) Err() error { return cmp.Or(p.Ended, p.Failure, p.Unroutable) }

// Transports names those that have linked this process with the peer.
func (p *Peer) Transports() []string { return slices.Clone(p.transports) }

// NextStripe returns the link whose turn it is to carry bulk data. With Charge, it gives each link
// of the route a share in proportion to its bandwidth.
func (p *Peer) NextStripe() *Link {
	return slices.MinFunc(p.Route, func(x, y *Link) int { return cmp.Compare(x.busyFor, y.busyFor) })
}

// Abort breaks every link to the peer.
func (p *Peer) Abort() {
	for _, l := range p.Links {
		l.Abort()
	}
}

// lastCall is how long a connection to a failed peer may still take. The peer may have attached its
// end, and sent on it.
const lastCall = 100 * time.Millisecond

// Connecting reports whether Connect is at work, and so may yet attach a link that holds messages.
func (p *Peer) Connecting() bool { return p.connecting != nil }

// Fail ends a peer as a broken link would, unless it has closed.
func (b *BML) Fail(p *Peer, cause error) {
	if p.Failure != nil || errors.Is(p.Ended, core.ErrPeerClosed) {
		return
	}
	if p.Failure = cause; p.connecting != nil {
		time.AfterFunc(lastCall, p.connecting)
	}
	p.Abort()
	for _, l := range p.Links {
		if evicter, ok := l.Link.(btl.Evicter); ok {
			evicter.Evict()
		}
	}
	b.endIfUnlinked(p)
}

// A Link is a transport's link, and its place in the BML.
type Link struct {
	btl.Link
	Limits btl.Limits
	Peer   *Peer

	transport *transport
	bml       *BML
	busyFor   float64 // the time that its stripes would take, in no particular unit
}

// Charge ends l's turn, in which it was offered size bytes.
func (l *Link) Charge(size int) { l.busyFor += float64(size) / float64(max(l.Limits.Bandwidth, 1)) }

// Ended completes a [btl.Sink]. What a broken link carried is lost, so its peer has failed; but the
// peer ends only with its last link, because the others may still hold whole messages.
func (l *Link) Ended(err error) {
	b, p := l.bml, l.Peer
	isThis := func(other *Link) bool { return other == l }
	p.Links, p.Route = slices.DeleteFunc(slices.Clone(p.Links), isThis), slices.DeleteFunc(slices.Clone(p.Route), isThis)
	b.links--
	if err != nil && p.Failure == nil {
		p.Failure = fmt.Errorf("%w: %s: %v", core.ErrProcFailed, l.transport.info.Name, err) //nolint:errorlint // a transport's errors are no part of the API
		if p.connecting != nil {
			p.connecting()
		}
		if len(p.Links) > 0 {
			b.workers.Go(func() { b.config.Engine.Do(p.Abort) }) // not from inside a transport
		}
	}
	b.endIfUnlinked(p)
}

func (b *BML) endIfUnlinked(p *Peer) {
	if len(p.Links) == 0 && !p.Connecting() && p.Ended == nil {
		p.Route, p.Ended = nil, cmp.Or(p.Failure, core.ErrPeerClosed)
		if !b.sealed { // else it is this process that has left
			b.config.Directory.NoteGone(p.Name)
		}
	}
	b.handler.Changed(p)
}
