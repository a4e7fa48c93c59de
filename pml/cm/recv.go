package cm

import (
	"cmp"
	"context"

	"github.com/volley/volley/internal/core"
	"github.com/volley/volley/internal/request"
	"github.com/volley/volley/pml/base/match"
	"github.com/volley/volley/pml/cm/wire"
)

// Recv receives into buf.
func (c *Comm) Recv(ctx context.Context, source, tag int, buf []byte) (core.Status, error) {
	c.layer.engine.Lock()
	defer c.layer.engine.Unlock()
	return c.post(receiving, source, tag, buf).await(ctx)
}

// Irecv starts Recv.
func (c *Comm) Irecv(source, tag int, buf []byte) request.Handle {
	c.layer.engine.Lock()
	defer c.layer.engine.Unlock()
	return c.post(receiving, source, tag, buf).Handle()
}

// Probe waits for a message, and leaves it where it is.
func (c *Comm) Probe(ctx context.Context, source, tag int) (core.Status, error) {
	c.layer.engine.Lock()
	defer c.layer.engine.Unlock()
	return c.post(probing, source, tag, nil).await(ctx)
}

// Iprobe is Probe without the wait.
func (c *Comm) Iprobe(source, tag int) (status core.Status, found bool, err error) {
	c.layer.engine.Lock()
	defer c.layer.engine.Unlock()
	c.layer.respite = 0
	c.layer.engine.Poll()
	m, err := c.find(source, keyOf(source, tag), c.layer.overtaken)
	if m != nil {
		return m.status(), true, nil
	} else if err != nil {
		err = c.members.Describe("probe", source, tag, err)
	}
	return status, false, err
}

// Mprobe waits for a message and claims it. The Handle is for Take.
func (c *Comm) Mprobe(ctx context.Context, source, tag int) (status core.Status, claim request.Handle, err error) {
	c.layer.engine.Lock()
	defer c.layer.engine.Unlock()
	op := c.post(claiming, source, tag, nil)
	if op.Block(ctx); op.Err() == nil {
		op.Reopen()
		return op.Status, op.Handle(), nil
	}
	status, err = op.Collect()
	return status, claim, err
}

func keyOf(source, tag int) match.Key {
	return match.Key{Source: int32(max(source, match.Any)), Tag: int32(max(tag, match.Any))}
}

// expect prepares to wait for a message from source, or says why none will come.
func (c *Comm) expect(source int) error {
	if err := cmp.Or(c.err, c.layer.closed); err != nil {
		return err
	}
	if err := c.members.Expect(source); err != nil || source == core.AnySource {
		return err
	}
	p := c.route(source).peer
	p.reach()
	return p.err
}

// find returns the earliest message that is here and fits, or else says if none will come.
func (c *Comm) find(source int, key match.Key, thorough bool) (*message, error) {
	for {
		if n := c.unexpected.Find(key); n != nil {
			return n.Value, nil
		}
		err := c.expect(source)
		if !thorough && (err == nil || !c.layer.overtaken && !c.layer.stale) {
			return nil, err
		}
		if c.layer.drain(); c.layer.stale {
			c.layer.review()
		}
		if n := c.unexpected.Find(key); n == nil {
			return nil, c.expect(source)
		}
	}
}

// post gives a new operation the earliest message that fits, or has it wait.
func (c *Comm) post(purpose purpose, source, tag int, buf []byte) *recvOp {
	l := c.layer
	op := pop(&l.spareReceives)
	if op == nil {
		op = &recvOp{}
		op.node.Value = op
		op.Init(l.engine, op)
	}
	op.recvState = recvState{comm: c, purpose: purpose, source: source, tag: tag, buf: buf, fromAny: source == core.AnySource}
	op.node.Key = keyOf(source, tag)

	m, err := c.find(source, op.node.Key, false)
	if m == nil && err == nil {
		if purpose == receiving && !op.fromAny && op.offload(c.route(source)) {
			return op
		}
		if l.overtaken {
			m, err = c.find(source, op.node.Key, true)
		}
	}
	switch {
	case m != nil:
		from := m.from
		if purpose != probing {
			m.dequeue()
		}
		op.match(m)
		from.advanceNow()
	case err != nil:
		op.fail(err)
	case purpose == probing:
		op.enter(&c.probes)
	default:
		op.enter(&c.unposted)
	}
	return op
}

// offload posts a receive to the transport, unless the overflow is needed: as it is for any earlier
// receive that was not posted, which this one must not overtake.
func (op *recvOp) offload(r *route) bool {
	l, p := r.peer.layer, r.peer
	if l.limits.Maskless || r.in == 0 || p.self || p.broken || l.needsOverflow() {
		return false
	}
	if l.lent[posting] >= min(mostPosted, l.limits.Receives/4) || !l.closeOverflow() {
		return false
	}
	n := l.lend(posting, p)
	if n == nil {
		return false
	}
	bits, ignore := l.layout.Short(p.number, r.in), uint64(wire.Headed)
	if op.tag == core.AnyTag {
		ignore |= wire.TagMask
	} else {
		bits |= uint64(op.tag)
	}
	l.disturb()
	if taken, _ := l.transport.Recv(n.id, bits, ignore, l.room(n)); !taken { // the overflow meets any error too
		l.takeBack(n)
		return false
	}
	n.receive, op.loan, l.respite = op, n, respitePolls
	op.enter(&op.comm.posted)
	return true
}
