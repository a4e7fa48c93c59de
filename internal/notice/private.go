package notice

import (
	"context"
	"sync"

	"github.com/volley/volley/internal/core"
	"github.com/volley/volley/internal/secure"
)

// Tunnels returns this process's end of a new tunnel to a peer. It does not wait for the peer.
type Tunnels func(ctx context.Context, peer core.Name, role secure.Role) (*secure.Tunnel, error)

// A PrivateChannel is a Channel whose notices no transport can read. They travel through a tunnel, which the first one to a
// rank opens, and which serves both directions. So an answer never waits for a handshake.
type PrivateChannel struct {
	Group   core.Group
	channel *Channel
	self    int
	tunnels Tunnels

	mu     sync.Mutex
	peers  map[int]*privatePeer // nil once it is closed
	opened uint64               // tunnels, of which this end is the client
}

// The kinds of notice on the channel underneath. Number is the client's for the tunnel, and Body is the tunnel's message.
const (
	toServer = FirstKind + iota
	toClient
)

// A privatePeer has two tunnels if both ends have opened one at once.
type privatePeer struct {
	client, server tunnelEnd
	sending        *tunnelEnd // the first that was ready
	waiting        []Notice   // for that
}

type tunnelEnd struct {
	*secure.Tunnel
	number uint64
	kind   uint8 // of the notices that it sends
}

// Private takes over a channel that is not open yet, in which this process is the rank self.
func Private(c *Channel, self int, tunnels Tunnels) *PrivateChannel {
	return &PrivateChannel{Group: c.Group, channel: c, self: self, tunnels: tunnels, peers: map[int]*privatePeer{}}
}

// Open is [Channel.Open].
func (c *PrivateChannel) Open(handle func(source int, n Notice)) {
	c.channel.Open(func(source int, n Notice) {
		if source == c.self {
			handle(source, n)
		} else if _, inner, err := parse(c.receive(source, n)); err == nil {
			handle(source, inner)
		}
	})
}

// Send is [Channel.Send].
func (c *PrivateChannel) Send(rank int, n Notice) {
	if rank == c.self {
		c.channel.Send(rank, n)
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.peers == nil {
		return
	}
	p := c.peer(rank)
	p.waiting = append(p.waiting, n)
	if p.sending == nil && p.client.Tunnel == nil {
		c.opened++
		p.client = c.open(rank, secure.Client, c.opened, toServer)
		c.step(rank, &p.client, nil)
	}
	c.flush(rank, p)
}

func (c *PrivateChannel) peer(rank int) *privatePeer {
	if c.peers[rank] == nil {
		c.peers[rank] = &privatePeer{}
	}
	return c.peers[rank]
}

func (c *PrivateChannel) open(rank int, role secure.Role, number uint64, kind uint8) tunnelEnd {
	tunnel, _ := c.tunnels(context.Background(), c.Group.Name(rank), role) // fails only for a stranger
	return tunnelEnd{tunnel, number, kind}
}

// step drops a message that fails the handshake, as the channel would one that is damaged.
func (c *PrivateChannel) step(rank int, end *tunnelEnd, message []byte) {
	if end.Tunnel == nil {
		return
	}
	if answer, err := end.Step(message); err == nil && answer != nil {
		c.channel.Send(rank, Notice{Kind: end.kind, Number: end.number, Body: answer})
	}
}

func (c *PrivateChannel) flush(rank int, p *privatePeer) {
	if p.sending == nil {
		return
	}
	for _, n := range p.waiting {
		if sealed, err := p.sending.Seal(n.encode(0)); err == nil {
			c.channel.Send(rank, Notice{Kind: p.sending.kind, Number: p.sending.number, Body: sealed})
		}
	}
	p.waiting = nil
}

// receive returns the notice that n carries, or nil.
func (c *PrivateChannel) receive(source int, n Notice) []byte {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.peers == nil {
		return nil
	}
	p := c.peer(source)
	end := &p.client
	if n.Kind == toServer {
		end = &p.server
	}
	if n.Kind == toServer && n.Number > end.number {
		p.closeEnd(end)
		*end = c.open(source, secure.Server, n.Number, toClient)
	}
	switch {
	case end.Tunnel == nil || end.number != n.Number:
		return nil
	case end.Ready():
		inner, _ := end.Open(n.Body)
		return inner
	}
	c.step(source, end, n.Body)
	if end.Ready() && p.sending == nil {
		p.sending = end
		c.flush(source, p)
	}
	return nil
}

func (p *privatePeer) closeEnd(end *tunnelEnd) {
	if end.Tunnel != nil {
		end.Close()
	}
	*end = tunnelEnd{}
	if p.sending == end {
		p.sending = nil
	}
}

// Changed takes a change in a rank's fate. Notices that wait for a rank which is out of reach are dropped, as on any channel, and
// the next one tries afresh.
func (c *PrivateChannel) Changed(rank int, fate core.Fate) {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch p := c.peers[rank]; {
	case p == nil:
	case fate >= core.Failed:
		p.close()
		delete(c.peers, rank)
	case fate.OutOfReach() && p.sending == nil:
		p.closeEnd(&p.client)
		p.waiting = nil
	}
}

func (p *privatePeer) close() {
	p.closeEnd(&p.client)
	p.closeEnd(&p.server)
}

// Close ends the handshakes that are under way. Nothing is sent or handled after it.
func (c *PrivateChannel) Close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, p := range c.peers {
		p.close()
	}
	c.peers = nil
}
