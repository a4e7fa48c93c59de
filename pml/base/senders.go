package base

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/volley/volley/bml"
	"github.com/volley/volley/internal/core"
)

// A receive must not wait for a sender that is gone, and only a link tells that one is. A receive
// from one rank therefore connects to it. A receive from any source needs just one witness: a
// member that is still there. It prefers one that has a link anyway, and looks among the
// others only after searchAfter, so that a job which gets its messages makes no extra connection. A member that is
// out of reach may still send, so it is tried again for as long as a receive waits.
const searchAfter = 500 * time.Millisecond

// senders is what a receive from any source needs to know of a communicator's members.
type senders struct {
	failed       *bml.Peer // a member whose failure is not acknowledged
	acknowledged map[core.Name]bool

	witness   *bml.Peer
	search    *time.Timer
	searched  int // members that have left, counting from this one's neighbour
	searching bool
	// A member that has vanished has probably left. The search passes over it, but only for a while.
	vanished   error
	vanishedAt time.Time

	probedAny  bool // Iprobe may be waiting for any source, though nothing is posted
	sentToSelf bool
}

var errNoSender = fmt.Errorf("%w: no other member is left", core.ErrPeerClosed)

// NoteSend records a send, which matters if it is to this process.
func (c *Comm) NoteSend(rank int) {
	if rank == c.self {
		c.sentToSelf = true
	}
}

// noteProbe records an Iprobe that has found nothing, and returns the error that an earlier one has left.
func (c *Comm) noteProbe(source int) error {
	if source == core.AnySource {
		c.probedAny = true
		return nil
	}
	if p := c.Peer(source); !p.Receivable {
		return p.pollContact()
	}
	return nil
}

// isExpected is the quick form of Expect, and may say false where that would succeed.
func (c *Comm) isExpected(source int) bool {
	if source < 0 || c.Err != nil {
		return false
	}
	p := c.peers.Get(source)
	return p != nil && p.Receivable
}

// Expect prepares to wait for a message from source, or says why none will come.
func (c *Comm) Expect(source int) error {
	switch {
	case c.isExpected(source):
		return nil
	case c.Err != nil || c.layer.Closed != nil:
		return cmp.Or(c.Err, c.layer.Closed)
	case source == core.AnySource:
		return c.expectAny()
	}
	p := c.Peer(source)
	if p.Receivable {
		return nil
	}
	p.Protocol.Reach()
	if p.maySend() {
		return p.Unusable
	}
	return p.SendErr()
}

func (p *Peer) maySend() bool { return len(p.Links) > 0 || p.Connecting() || p.Err() == nil }

func (c *Comm) expectAny() error {
	switch {
	case c.failed != nil && errors.Is(c.failed.Ended, core.ErrProcFailed):
		return c.failed.Ended
	case c.failed != nil:
		return cmp.Or(c.failed.Failure, core.ErrProcFailed)
	case c.witness != nil || c.search != nil || c.sentToSelf || c.others() == 0:
		return nil
	}
	for rank, p := range core.Among(c.Group, c.layer.Peers) {
		if rank != c.self && len(p.Links) > 0 {
			c.witness = p.Peer
			return nil
		}
	}
	if c.searched == c.others() && c.vanished != nil && !c.layer.isRecent(c.vanishedAt) {
		c.searched, c.searching, c.vanished = 0, false, nil
	}
	// Each rank starts with its neighbour, so that no one rank is everybody's witness.
	for ; c.searched < c.others(); c.searched++ {
		switch p := c.Peer((c.rank + 1 + c.searched) % c.Group.Size()); {
		case p.Unroutable == nil && !p.maySend():
			continue
		case c.searching && p.Unroutable == nil:
			c.witness = p.Peer
			p.Connect()
		default:
			c.search = time.AfterFunc(searchAfter, func() { c.Engine.Do(c.startSearch) })
		}
		return nil
	}
	return cmp.Or(c.vanished, errNoSender)
}

func (c *Comm) others() int {
	if c.self < 0 {
		return c.Group.Size()
	}
	return c.Group.Size() - 1
}

func (c *Comm) startSearch() {
	wanted := c.probedAny
	for op := range c.unmatchedReceives() {
		wanted = wanted || op.Source == core.AnySource
	}
	c.search, c.searching, c.probedAny = nil, true, false
	if wanted && c.Expect(core.AnySource) != nil {
		c.layer.protocol.Recheck(c)
	}
	c.searching = c.witness != nil && len(c.witness.Links) == 0
}

// Acknowledge implements pml.Comm.
func (c *Comm) Acknowledge(failed core.Group) {
	c.Engine.Lock()
	defer c.Engine.Unlock()
	if c.acknowledged == nil {
		c.acknowledged = map[core.Name]bool{}
	}
	for name := range failed.All() {
		c.acknowledged[name] = true
	}
	c.findFailure()
}

// findFailure picks the lowest rank.
func (c *Comm) findFailure() {
	c.failed = nil
	lowest := c.Group.Size()
	for rank, p := range core.Among(c.Group, c.layer.Failed) {
		if rank < lowest && !c.acknowledged[p.Name] {
			lowest, c.failed = rank, p
		}
	}
}

// PeerLost acts on a peer that has failed, is gone or is out of reach, in each of its communicators.
func (l *Layer) PeerLost(p *bml.Peer) {
	for c := range l.byJob[p.Name.Job] {
		if !c.Group.Has(p.Name) {
			continue
		}
		if c.failed == nil && !c.acknowledged[p.Name] {
			c.failed = l.Failed[p.Name]
		}
		if c.witness == p && p.Vanished {
			c.searched++
			c.vanished, c.vanishedAt = fmt.Errorf("no other member answers, such as %s: %w", l.Directory.Describe(p.Name), p.Unroutable), time.Now()
		}
		if c.witness == p {
			c.witness = nil
		}
		l.protocol.Recheck(c)
	}
}

// FailHopeless fails the receives and probes for which no message can come.
func (c *Comm) FailHopeless() {
	for op := range c.unmatchedReceives() {
		if err := c.Expect(op.Source); err != nil {
			op.Cancel(err)
		}
	}
}
