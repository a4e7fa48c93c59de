package base

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/volley/volley/internal/core"
	"github.com/volley/volley/internal/progress"
	"github.com/volley/volley/internal/request"
	"github.com/volley/volley/pml/base/match"
)

// A CommProtocol is a layer's part of a communicator.
type CommProtocol interface {
	// Post finds a message for a new receive or probe, or has it wait. It calls [Recv.Start] or [Recv.Offload].
	Post(*Recv)
	// Peek polls, and then calls [Comm.Find].
	Peek(source, tag int) (*Message, error)
}

// A Comm is the core of one communicator. Its callers have checked ranks and tags.
type Comm struct {
	Engine   *progress.Engine
	Context  uint64
	Group    core.Group
	Sent     *request.Sent
	Protocol CommProtocol
	// Err is the error of every operation, after Fail.
	Err    error
	Freed  bool
	hasErr atomic.Bool // Err is set

	// Receives and probes wait in Posted and Probes, or in Offloaded while a matching transport has them.
	Posted, Probes, Offloaded match.Posted[*Recv]
	Unexpected                match.Unexpected[*Message]

	layer        *Layer
	self         int // this process's rank in Group, or -1
	rank         int // as its receivers see it
	peers        ByRank[Peer]
	onUnexpected func(core.Status) // nil unless somebody observes
	senders
	unfinished
}

// An expectation holds the messages that come before their communicator. A message for any other unknown
// context is too late, so no record is needed of the contexts that have been freed.
type expectation struct {
	callers  int
	messages match.Unexpected[*Message]
}

// AddComm sets up c, by the rules of pml.Layer's NewComm.
func (l *Layer) AddComm(c *Comm, protocol CommProtocol, context uint64, group core.Group, rank int) {
	self, member := group.Rank(l.Directory.Self())
	if !member {
		self = -1
	}
	*c = Comm{
		Engine: l.Engine, Context: context, Group: group, Sent: request.NewSent(rank), Protocol: protocol,
		layer: l, self: self, rank: rank, peers: NewByRank[Peer](group.Size()),
	}
	l.Comms[context] = c
	l.byJob.Add(group, c)
	c.findFailure()
	e := l.expected[context]
	if e == nil {
		return
	}
	for m := range e.messages.All() { // those from strangers stay until the expectation ends
		if source, member := group.Rank(m.From.Name); member {
			e.messages.Remove(&m.node)
			m.Comm, m.Source = c, source
			m.enqueue(&c.Unexpected)
		}
	}
}

// ExpectComm implements pml.Layer.
func (l *Layer) ExpectComm(context uint64) (done func()) {
	l.Engine.Lock()
	defer l.Engine.Unlock()
	e := l.expected[context]
	if e == nil {
		e = &expectation{}
		l.expected[context] = e
	}
	e.callers++
	return func() {
		l.Engine.Lock()
		defer l.Engine.Unlock()
		e.callers--
		if e.callers > 0 {
			return
		}
		delete(l.expected, context)
		for m := range e.messages.All() {
			m.Discard()
		}
		l.protocol.SendAllQueued()
	}
}

// Peer returns the process with a rank.
func (c *Comm) Peer(rank int) *Peer {
	p := c.peers.Get(rank)
	if p == nil {
		p = c.layer.Peer(c.Group.Name(rank))
		c.peers.Set(rank, p)
		if rank == c.self {
			c.layer.UseLoopback()
		}
	}
	return p
}

// Describe wraps err for an operation with a rank, which may be AnySource.
func (c *Comm) Describe(op string, rank, tag int, err error) error {
	e := &core.OpError{Op: op, Rank: rank, Tag: tag, Err: err}
	if rank == core.AnySource && c.failed != nil && errors.Is(err, core.ErrProcFailed) {
		e.Rank, _ = c.Group.Rank(c.failed.Name)
	}
	if rank >= 0 && errors.Is(err, context.DeadlineExceeded) && c.Peer(rank).Obstacle() != "" {
		e.Err = fmt.Errorf("%w, while the peer was out of reach: %s", err, c.Peer(rank).Obstacle())
	}
	if e.Rank >= 0 {
		e.Host = c.layer.Directory.KnownHost(c.Group.Name(e.Rank))
	}
	return e
}

// OnUnexpected implements pml.Comm.
func (c *Comm) OnUnexpected(report func(core.Status)) {
	c.Engine.Lock()
	defer c.Engine.Unlock()
	c.onUnexpected = report
	for m := range c.Unexpected.All() {
		report(m.Status())
	}
}

// Usable reports whether Err is nil. It needs no lock.
func (c *Comm) Usable() bool { return !c.hasErr.Load() }

func (c *Comm) setErr(err error) {
	c.Err = err
	c.hasErr.Store(true)
}
