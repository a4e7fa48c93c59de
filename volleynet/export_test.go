package volleynet

import (
	"net"

	"github.com/volley/volley"
)

const Linger = linger

// Ports counts the ports, and so the pairs of tags, that are in use on c.
func Ports(c *volley.Comm) (count int) {
	e := endpointOf(c)
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, p := range e.peers {
		p.mu.Lock()
		count += len(p.conns)
		p.mu.Unlock()
	}
	return count
}

// Stall keeps c from acting on a rank's frames until resume is called, as a busy machine may.
func Stall(c *volley.Comm, rank int) (resume func()) {
	p, _ := endpointOf(c).peer(rank)
	p.mu.Lock()
	return p.mu.Unlock
}

// StallReader keeps anybody from looking for a connection's data until resume is called.
func StallReader(c net.Conn) (resume func()) {
	in := &c.(*conn).in
	in.mu.Lock()
	return in.mu.Unlock
}

// Undrained counts the connections that the next requests to drain would name.
func Undrained(c *volley.Comm, rank int) int {
	p, _ := endpointOf(c).peer(rank)
	p.undrained.mu.Lock()
	defer p.undrained.mu.Unlock()
	return len(p.undrained.conns)
}
