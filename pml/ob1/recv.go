package ob1

import (
	"context"

	"github.com/volley/volley/internal/core"
	"github.com/volley/volley/internal/request"
)

// Probe waits for a message, and leaves it where it is.
func (c *Comm) Probe(ctx context.Context, source, tag int) (core.Status, error) {
	c.layer.engine.Lock()
	defer c.layer.engine.Unlock()
	op := c.post(probing, source, tag, nil)
	op.Block(ctx)
	return op.Collect()
}

// Irecv starts Recv.
func (c *Comm) Irecv(source, tag int, buf []byte) request.Handle {
	engine := c.layer.engine
	if !engine.TryLock() {
		engine.Lock()
	}
	op := c.layer.receives.get()
	if op != nil && c.unexpected.Empty() && c.isExpected(source) { // all that post would do
		op.init(c, receiving, source, tag, buf)
		op.posted = true
		c.posted.Add(&op.node)
	} else {
		op = c.postWith(op, receiving, source, tag, buf)
	}
	h := op.Handle()
	engine.Unlock()
	return h
}

// Iprobe is Probe without the wait.
func (c *Comm) Iprobe(source, tag int) (status core.Status, found bool, err error) {
	l := c.layer
	l.engine.Lock()
	defer l.engine.Unlock()
	l.engine.Poll()
	if n := c.unexpected.Find(keyOf(source, tag)); n != nil {
		return n.Value.status(), true, nil
	}
	c.probedAny = c.probedAny || source == core.AnySource
	if err := c.expect(source); err != nil {
		return status, false, c.describe("probe", source, tag, err)
	}
	return status, false, nil
}

// Mprobe waits for a message and claims it. The Handle is for Take.
func (c *Comm) Mprobe(ctx context.Context, source, tag int) (core.Status, request.Handle, error) {
	c.layer.engine.Lock()
	defer c.layer.engine.Unlock()
	op := c.post(claiming, source, tag, nil)
	if op.Block(ctx); op.Err() != nil {
		status, err := op.Collect()
		return status, request.Handle{}, err
	}
	op.Reopen()
	return op.Status, op.Handle(), nil
}

// post gives a new operation the earliest message that fits, or queues it.
func (c *Comm) post(purpose purpose, source, tag int, buf []byte) *recvOp {
	return c.postWith(c.layer.receives.get(), purpose, source, tag, buf)
}

// postWith takes a free operation, or nil.
func (c *Comm) postWith(op *recvOp, purpose purpose, source, tag int, buf []byte) *recvOp {
	if op == nil {
		op = newRecvOp(c.layer)
	}
	if op.init(c, purpose, source, tag, buf); op.mustWait() {
		op.posted = true
		op.queue().Add(&op.node)
	}
	return op
}

// mustWait gives a new operation its message or its error, if there is one already.
func (op *recvOp) mustWait() bool {
	if n := op.comm.unexpected.Find(op.node.Key); n != nil {
		m, from := n.Value, n.Value.from.peer
		if op.purpose != probing {
			m.dequeue()
		}
		op.match(m)
		from.advanceNow()
		return false
	}
	err := op.comm.expect(op.source)
	if err != nil {
		op.fail(err)
	}
	return err == nil
}
