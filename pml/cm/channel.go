package cm

import (
	"errors"
	"fmt"

	"github.com/volley/volley/pml/cm/wire"
)

// A sender binds a channel to a context just before its first message there, and needs no answer: the
// receiver posts nothing for a channel until the overflow has brought it the Bind. A channel is bound again only
// after the receiver has released it, so no message ever matches in another communicator.

// A route joins a communicator and one of its members.
type route struct {
	comm    *Comm
	peer    *peer
	rank    int
	out, in int // channels; 0 while there is none
}

// A binding is what a peer has said of one of its channels.
type binding struct {
	context  uint64
	route    *route // nil unless the communicator exists
	released bool
}

func (c *Comm) route(rank int) *route {
	r := c.routes.Get(rank)
	if r == nil {
		r = &route{comm: c, peer: c.Peer(rank).Protocol.(*peer), rank: rank}
		c.routes.Set(rank, r)
	}
	return r
}

// bits are those of a plain message on a bound route.
func (r *route) bits(tag int) uint64 {
	return r.peer.prefix | r.peer.layer.layout.Short(0, r.out) | uint64(tag)
}

// bind gives the route a channel, unless it has one. It returns false if it cannot now.
func (r *route) bind() bool {
	if r.out != 0 {
		return true
	}
	p := r.peer
	if len(p.freeChannels) == 0 {
		if r.exhausted() != nil {
			return false
		}
		p.freeChannels, p.outgoing = append(p.freeChannels, len(p.outgoing)), append(p.outgoing, nil)
	}
	channel := p.freeChannels[len(p.freeChannels)-1]
	if !p.transmitHeaded(p.prefix, wire.Header{Kind: wire.Bind, Length: channel, Value: r.comm.Context}, nil) {
		return false
	}
	r.out, p.outgoing[channel] = pop(&p.freeChannels), r
	return true
}

// exhausted says why the route cannot be bound, or is nil.
func (r *route) exhausted() error {
	p := r.peer
	if r.out != 0 || len(p.freeChannels) > 0 || len(p.outgoing) < p.layer.layout.Channels {
		return nil
	}
	return fmt.Errorf("%w: the match bits of %s tell only %d contexts apart for one peer; free some communicators",
		errors.ErrUnsupported, p.layer.name, len(p.outgoing)-1)
}

var errChannel = errors.New("a channel that is not in use, or not free")

func (p *peer) unbind(channel int) error {
	if channel >= len(p.outgoing) || p.outgoing[channel] == nil {
		return errChannel
	}
	p.outgoing[channel].out, p.outgoing[channel] = 0, nil
	p.freeChannels = append(p.freeChannels, channel)
	return nil
}

func (p *peer) learn(channel int, context uint64) error {
	switch {
	case channel == len(p.incoming) && channel < p.layer.layout.Channels:
		p.incoming = append(p.incoming, binding{context: context})
	case channel < len(p.incoming) && p.incoming[channel].released:
		p.incoming[channel] = binding{context: context}
	default:
		return errChannel
	}
	return nil
}

// resolve returns the route of a channel, or nil if there is no such communicator with the peer in it.
func (p *peer) resolve(channel int) *route {
	b := &p.incoming[channel]
	if b.route != nil {
		return b.route
	}
	c := p.layer.Comms[b.context]
	if c == nil {
		return nil
	}
	rank, member := c.Group.Rank(p.Name)
	if !member {
		return nil
	}
	r := c.Protocol.(*Comm).route(rank)
	if !b.released {
		b.route, r.in = r, channel
	}
	return r
}

// release needs every receive on the channel to have been cancelled.
func (p *peer) release(channel int) {
	if b := &p.incoming[channel]; !b.released {
		if b.route != nil {
			b.route.in = 0
		}
		b.route, b.released = nil, true
		p.tell(wire.Header{Kind: wire.Release, Length: channel})
	}
}
