package cm

import (
	"context"
	"iter"
	"slices"

	"github.com/volley/volley/internal/core"
	"github.com/volley/volley/internal/request"
	"github.com/volley/volley/pml/base/match"
	"github.com/volley/volley/pml/ob1"
)

// A Comm is one communicator's state. Its callers have checked ranks and tags.
type Comm struct {
	layer   *Layer
	members ob1.Members
	context uint64
	group   core.Group
	rank    int // as its receivers see it
	sent    *request.Sent
	routes  map[int]*route // by rank, filled on first use
	latest  *route
	err     error // of every operation, after Fail

	// Those that are posted to the transport are older than any that is not.
	posted, unposted, probes match.Posted[*recvOp]
	unexpected               match.Unexpected[*message]
}

// An expectation holds the messages that come before their communicator.
type expectation struct {
	callers  int
	messages match.Unexpected[*message]
}

// NewComm returns the communicator with the given context id, which no other may ever have had.
func (l *Layer) NewComm(context uint64, group core.Group, rank int) *Comm {
	c := &Comm{
		layer: l, members: l.host.NewMembers(context, group, rank), context: context, group: group, rank: rank,
		sent: request.NewSent(rank), routes: map[int]*route{},
	}
	l.engine.Lock()
	defer l.engine.Unlock()
	l.comms[context] = c
	if e := l.early[context]; e != nil {
		for m := range e.messages.All() {
			if m.route = m.from.resolve(m.channel); m.route != nil {
				e.messages.Remove(&m.node)
				m.node.Key.Source, m.queue = int32(m.route.rank), &c.unexpected
				m.queue.Add(&m.node)
			}
		}
	}
	return c
}

// ExpectComm keeps messages for a context until done is called.
func (l *Layer) ExpectComm(context uint64) (done func()) {
	count := func(delta int) {
		l.engine.Lock()
		defer l.engine.Unlock()
		if l.early[context] == nil {
			l.early[context] = &expectation{}
		}
		e := l.early[context]
		if e.callers += delta; e.callers == 0 {
			delete(l.early, context)
			for m := range e.messages.All() {
				m.discard()
			}
		}
	}
	count(1)
	return func() { count(-1) }
}

// Acknowledge keeps the first count failures from ending receives from any source.
func (c *Comm) Acknowledge(count int) { c.members.Acknowledge(count) }

// Fail ends every pending and later operation with err, except transfers that have matched, and
// discards messages, queued or yet to come.
func (c *Comm) Fail(err error) {
	c.layer.engine.Lock()
	defer c.layer.engine.Unlock()
	c.fail(err)
}

func (c *Comm) fail(err error) {
	if c.err != nil {
		return
	}
	c.err = err
	c.failReceives(err)
	for _, op := range c.unmatchedSends() {
		op.withdraw()
	}
	c.layer.advanceAll()
}

func (c *Comm) failReceives(err error) {
	for op := range c.waiting() {
		op.retract(err)
	}
	for m := range c.unexpected.All() {
		m.discard()
	}
}

// Free fails the communicator with ErrClosed, and forgets it.
func (c *Comm) Free() {
	c.layer.engine.Do(func() {
		c.fail(core.ErrClosed)
		c.err = core.ErrClosed
		delete(c.layer.comms, c.context)
		for _, r := range c.routes {
			if r.in != 0 {
				r.peer.release(r.in)
			}
		}
	})
	c.members.Free()
}

// waiting yields the receives and probes that have not been seen to match. The loop may finish them.
func (c *Comm) waiting() iter.Seq[*recvOp] {
	return func(yield func(*recvOp) bool) {
		c.posted.All()(yield)
		c.unposted.All()(yield)
		c.probes.All()(yield)
	}
}

func (c *Comm) unmatchedSends() (ops []*sendOp) {
	for _, r := range c.routes {
		for _, op := range r.peer.unfinishedSends() {
			if op.route == r && op.state <= announced && !op.copied {
				ops = append(ops, op)
			}
		}
	}
	return ops
}

// Awaited returns the ranks whose sends or receives some operation is waiting for.
func (c *Comm) Awaited() (ranks []int) {
	c.layer.engine.Lock()
	defer c.layer.engine.Unlock()
	for _, op := range c.unmatchedSends() {
		ranks = append(ranks, op.rank)
	}
	for op := range c.waiting() {
		ranks = append(ranks, op.source)
	}
	slices.Sort(ranks)
	return slices.DeleteFunc(slices.Compact(ranks), func(rank int) bool { return rank == core.AnySource })
}

// WithdrawFrom cancels the receives from a rank, and the sends that it has been told of.
func (c *Comm) WithdrawFrom(rank int) {
	c.layer.engine.Do(func() {
		for op := range c.waiting() {
			if op.source == rank {
				op.retract(core.ErrCanceled)
			}
		}
		for _, op := range c.unmatchedSends() {
			if op.rank == rank && op.state == announced {
				op.withdraw()
			}
		}
	})
}

// Drain waits until no operation is pending.
func (c *Comm) Drain(ctx context.Context) error {
	c.layer.engine.Lock()
	defer c.layer.engine.Unlock()
	return c.layer.host.Until(ctx, func() bool {
		idle := true
		c.layer.eachPending(func(item core.Item, _ []byte) { idle = idle && item.Context != c.context })
		return idle
	})
}
