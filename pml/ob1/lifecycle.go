package ob1

import (
	"cmp"
	"iter"
	"slices"

	"github.com/volley/volley/internal/core"
	"github.com/volley/volley/pml/base/match"
)

// An expectation holds the messages that come before their communicator. One for any other unknown
// context is too late, so no record is needed of the contexts that have been freed.
type expectation struct {
	count    int
	messages []*message
}

// ExpectComm keeps messages for a context until done is called.
func (l *Layer) ExpectComm(context uint64) (done func()) {
	l.engine.Lock()
	defer l.engine.Unlock()
	e := l.early[context]
	if e == nil {
		e = &expectation{}
		l.early[context] = e
	}
	e.count++
	return func() {
		l.engine.Lock()
		defer l.engine.Unlock()
		if e.count--; e.count > 0 {
			return
		}
		for len(e.messages) > 0 {
			e.messages[0].discard()
		}
		delete(l.early, context)
		l.advanceAll()
	}
}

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
	for op := range c.pendingSends() {
		op.Withdraw()
	}
	c.layer.advanceAll()
}

func (c *Comm) failReceives(err error) {
	if c.search != nil {
		c.search.Stop()
	}
	for op := range c.pendingReceives() {
		op.queue().Remove(&op.node)
		op.fail(err)
	}
	for m := range c.unexpected.All() {
		m.discard()
	}
}

// Free fails the communicator with ErrClosed, and forgets it.
func (c *Comm) Free() {
	c.layer.engine.Lock()
	defer c.layer.engine.Unlock()
	c.fail(core.ErrClosed)
	c.freed, c.err = true, core.ErrClosed
	delete(c.layer.comms, c.context)
}

// withdrawn is the result of a send that was withdrawn.
func (c *Comm) withdrawn() error { return cmp.Or(c.err, core.ErrCanceled) }

// pendingReceives yields the receives and probes that have not matched. The loop may finish them.
func (c *Comm) pendingReceives() iter.Seq[*recvOp] {
	return func(yield func(*recvOp) bool) {
		for _, queue := range [...]*match.Posted[*recvOp]{&c.posted, &c.probes} {
			for op := range queue.All() {
				if !yield(op) {
					return
				}
			}
		}
	}
}

// pendingSends yields the sends that have not matched. The loop may finish them.
func (c *Comm) pendingSends() iter.Seq[*sendOp] {
	var ops []*sendOp
	for _, page := range c.pages {
		for i := 0; page != nil && i < pageSize; i++ {
			if p := page[i]; p != nil {
				ops = p.unfinishedSends(ops)
			}
		}
	}
	return func(yield func(*sendOp) bool) {
		for _, op := range ops {
			// Withdrawing one send can start, or finish, the next.
			if op.comm == c && op.copied == nil && !op.Finished() && op.state <= announced && !yield(op) {
				return
			}
		}
	}
}

func (p *peer) unfinishedSends(ops []*sendOp) []*sendOp {
	for op := p.backlog.first; op != nil; op = op.next {
		ops = append(ops, op)
	}
	return slices.AppendSeq(ops, p.sends.All())
}

// Awaited returns the ranks whose sends or receives some operation is waiting for.
func (c *Comm) Awaited() []int {
	c.layer.engine.Lock()
	defer c.layer.engine.Unlock()
	var ranks []int
	for op := range c.pendingReceives() {
		if op.source != core.AnySource {
			ranks = append(ranks, op.source)
		}
	}
	for op := range c.pendingSends() {
		ranks = append(ranks, op.dst)
	}
	slices.Sort(ranks)
	return slices.Compact(ranks)
}

// WithdrawFrom cancels the receives from a rank, and the sends that it has been told of.
func (c *Comm) WithdrawFrom(rank int) {
	c.layer.engine.Lock()
	defer c.layer.engine.Unlock()
	for op := range c.pendingReceives() {
		if op.source == rank {
			op.Withdraw()
		}
	}
	for op := range c.pendingSends() {
		if op.dst == rank && op.state == announced {
			op.Withdraw()
		}
	}
}
