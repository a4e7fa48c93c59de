package ob1

import (
	"fmt"
	"time"

	"github.com/volley/volley/internal/core"
)

// A receive must not wait for a sender that is gone, and only a link tells that one is. A receive
// from one rank therefore connects to it. A receive from any source needs just one witness: a
// member that is still there. It prefers one that has a link anyway, and goes looking among the
// others only after searchAfter, so that a job which gets its messages makes no extra connection.
const searchAfter = 500 * time.Millisecond

var errNoSender = fmt.Errorf("%w: no other member is left", core.ErrPeerClosed)

// isExpected is the quick form of expect, and may say false where that would succeed.
func (c *Comm) isExpected(source int) bool {
	if source < 0 || c.err != nil {
		return false
	}
	p := c.known(source)
	return p != nil && p.receivable
}

// expect prepares to wait for a message from source, or says why none will come.
func (c *Comm) expect(source int) error {
	if c.err != nil {
		return c.err
	}
	if source == core.AnySource {
		return c.expectAny()
	}
	p := c.peer(source)
	if p.receivable {
		return nil
	}
	c.layer.bml.Connect(p.Peer)
	return p.recvErr()
}

func (c *Comm) expectAny() error {
	switch {
	case c.layer.closed != nil:
		return c.layer.closed
	case c.failed != nil:
		return c.failed.failure()
	case c.witness != nil || c.search != nil || c.sentToSelf || c.others() == 0:
		return nil
	}
	for _, p := range c.layer.peers {
		if rank, member := c.group.Rank(p.Name); member && rank != c.self && len(p.Links) > 0 {
			c.witness = p
			return nil
		}
	}
	// Each rank starts with its neighbour, so that no one rank is everybody's witness.
	for ; c.searched < c.others(); c.searched++ {
		p := c.peer((c.rank + 1 + c.searched) % c.group.Size())
		switch {
		case p.recvErr() != nil:
			continue
		case c.searching:
			c.witness = p
			c.layer.bml.Connect(p.Peer)
		default:
			c.search = time.AfterFunc(searchAfter, func() { c.layer.engine.Do(c.startSearch) })
		}
		return nil
	}
	return errNoSender
}

func (c *Comm) others() int {
	if c.self < 0 {
		return c.group.Size()
	}
	return c.group.Size() - 1
}

func (c *Comm) startSearch() {
	c.search, c.searching = nil, true
	if c.probedAny {
		c.probedAny = false
		_ = c.expect(core.AnySource) // the next Iprobe reports it
	}
	c.failHopeless(nil)
	c.searching = c.witness != nil && len(c.witness.Links) == 0
}

// forget fails the receives that could only have been served by p, which is gone or out of reach.
func (l *Layer) forget(p *peer) {
	for _, c := range l.comms {
		if _, member := c.group.Rank(p.Name); !member {
			continue
		}
		if c.failed == nil {
			c.findFailure()
		}
		if c.witness == p {
			c.witness = nil
		}
		c.failHopeless(p)
	}
}

// failHopeless looks again at the receives from any source, and at those from p.
func (c *Comm) failHopeless(p *peer) {
	c.layer.stirGuest()
	for op := range c.pendingReceives() {
		if op.source != core.AnySource && c.peer(op.source) != p {
			continue
		}
		if err := c.expect(op.source); err != nil {
			op.queue().Remove(&op.node)
			op.fail(err)
		}
	}
}
