package cm

import (
	"cmp"
	"context"

	"github.com/volley/volley/internal/core"
	"github.com/volley/volley/internal/request"
	"github.com/volley/volley/pml/cm/wire"
)

// cost is the credit that a message takes until it has matched: its payload, and what holding it costs.
func cost(length int) int { return length + 256 }

// Send sends buf, and with sync set waits for its receive.
func (c *Comm) Send(ctx context.Context, dst, tag int, buf []byte, sync bool) error {
	c.layer.engine.Lock()
	defer c.layer.engine.Unlock()
	r := c.destination(dst)
	if !sync && r.sendNow(tag, buf) {
		return nil
	}
	op := r.queue(tag, buf, sync)
	op.Block(ctx)
	_, err := op.Collect()
	return err
}

// Isend starts Send.
func (c *Comm) Isend(dst, tag int, buf []byte, sync bool) request.Handle {
	c.layer.engine.Lock()
	defer c.layer.engine.Unlock()
	r := c.destination(dst)
	if !sync && r.sendNow(tag, buf) {
		return c.sent.Handle(tag, len(buf))
	}
	return r.queue(tag, buf, sync).Handle()
}

// SendThenRecv is Send and then Recv, if the send needs no wait. Otherwise it does nothing.
func (c *Comm) SendThenRecv(ctx context.Context, dst, sendTag int, out []byte, source, tag int, in []byte) (sent bool, status core.Status, err error) {
	c.layer.engine.Lock()
	defer c.layer.engine.Unlock()
	if sent = c.destination(dst).sendNow(sendTag, out); sent {
		status, err = c.post(receiving, source, tag, in).await(ctx)
	}
	return sent, status, err
}

// TrySend takes the whole message now, or none of it.
func (c *Comm) TrySend(dst, tag int, buf []byte) (sent bool, err error) {
	l := c.layer
	l.engine.Lock()
	defer l.engine.Unlock()
	r := c.destination(dst)
	if r.sendNow(tag, buf) {
		return true, nil
	}
	p := r.peer
	p.reach()
	l.engine.Poll()
	l.drain()
	switch err := cmp.Or(r.sendErr(), r.exhausted()); {
	case err != nil:
		return false, c.members.Describe("send", dst, tag, err)
	case p.eager < 0:
		return false, nil
	case len(buf) > p.hello.Budget/2:
		return false, c.members.Describe("send", dst, tag, core.Invalidf(
			"TrySend takes at most %d bytes, half of the peer's eager_budget, not %d", p.hello.Budget/2, len(buf)))
	case len(buf) <= p.eager:
		return r.sendNow(tag, buf), nil
	case !p.backlog.Empty() || cost(len(buf)) > p.credit:
		return false, nil
	}
	op := r.newSend(tag, buf)
	if !op.announce(wire.Copy) {
		op.buf = nil
		op.Recycle()
		return false, nil
	}
	op.buf, op.copied = l.copyOf(buf), true
	p.copies++
	op.Abandon()
	return true, nil
}

func (c *Comm) destination(rank int) *route {
	r := c.route(rank)
	if r.peer.self {
		c.members.SentToSelf()
		r.peer.reach()
	}
	return r
}

func (r *route) sendErr() error { return cmp.Or(r.comm.err, r.peer.sendErr()) }

// sendNow is the fast path: one call of the transport, and no operation.
func (r *route) sendNow(tag int, buf []byte) bool {
	return r.comm.err == nil && r.peer.backlog.Empty() && r.peer.affords(len(buf), 0) && r.sendPlain(tag, buf)
}

func (p *peer) affords(length, header int) bool {
	return length+header <= p.eager && cost(length) <= p.credit
}

func (r *route) sendPlain(tag int, buf []byte) bool {
	p := r.peer
	if !r.bound() || !p.transmit(r.bits(tag), buf) {
		return false
	}
	p.credit -= cost(len(buf))
	p.unmarked, p.unflushed = true, true
	return true
}

// queue puts a send behind those that wait already.
func (r *route) queue(tag int, buf []byte, sync bool) *sendOp {
	p := r.peer
	if p.reach(); len(buf) <= p.eager && (cost(len(buf)) > p.credit || p.slots == slotsPerPeer) {
		p.layer.drain() // a rank that only sends has not yet seen what came back
	}
	op := r.newSend(tag, buf)
	if err := r.sendErr(); err != nil {
		op.end(err)
		return op
	}
	op.sync = sync
	p.backlog.Add(&op.node)
	p.schedule()
	p.advanceNow()
	return op
}

// sendBacklog starts queued sends in order, until the transport is full.
func (p *peer) sendBacklog() (work int) {
	for ; p.eager >= 0 && !p.backlog.Empty(); work++ {
		op := p.backlog.Find(oldest).Value
		err := op.exhausted()
		if err == nil && !op.start() {
			break
		}
		if p.backlog.Remove(&op.node); op.state == queued {
			op.end(err)
		}
	}
	return work
}

func (op *sendOp) start() bool {
	switch p := op.peer; {
	case !op.sync && p.affords(len(op.buf), 0):
		return op.sendPlain(op.Status.Tag, op.buf)
	case op.sync && p.affords(len(op.buf), wire.HeaderSize):
		return op.announce(wire.Sync)
	}
	return op.announce(wire.Announce)
}
