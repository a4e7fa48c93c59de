package volleynet

import (
	"slices"
	"sync"
)

// Messages that nobody reads use up the eager_budget that all connections with a peer share. So a writer that is blocked asks the
// peer to drain: to move such messages to its heap. It names the connections, so that idle ones cost nothing.

// undrained has the connections that have sent a chunk or credit since the peer was last asked to drain them.
type undrained struct {
	mu    sync.Mutex
	conns []*conn
}

// add is called after each such send, so that the request follows it.
func (u *undrained) add(c *conn) {
	if c.undrainedAt.Load() != 0 {
		return
	}
	u.mu.Lock()
	defer u.mu.Unlock()
	if c.undrainedAt.Load() == 0 {
		u.conns = append(u.conns, c)
		c.undrainedAt.Store(int32(len(u.conns)))
	}
}

func (u *undrained) remove(c *conn) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if at, last := c.undrainedAt.Load(), len(u.conns)-1; at != 0 {
		u.conns[last].undrainedAt.Store(at)
		u.conns[at-1], u.conns[last] = u.conns[last], nil
		u.conns = u.conns[:last]
		c.undrainedAt.Store(0)
	}
}

// take empties u, and returns the remote ports of its connections.
func (u *undrained) take() (ports []port) {
	u.mu.Lock()
	defer u.mu.Unlock()
	for _, c := range u.conns {
		c.undrainedAt.Store(0)
		ports = append(ports, c.remote)
	}
	clear(u.conns)
	u.conns = u.conns[:0]
	return ports
}

func (p *peer) requestDrain() {
	for ports := range slices.Chunk(p.undrained.take(), maxDrained) {
		p.sendFrame(frame{kind: kindDrain, ports: ports})
	}
}

// drain acts on the peer's request, which may have crossed the closing of a port.
func (p *peer) drain(ports []port) {
	for _, port := range ports {
		if c := p.conn(port); c != nil {
			c.in.prefetch()
			c.out.collectCredit()
		}
	}
}
