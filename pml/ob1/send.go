package ob1

import (
	"cmp"
	"context"

	"github.com/volley/volley/btl/ring" // without a direct import, its methods are not inlined
	"github.com/volley/volley/internal/core"
	"github.com/volley/volley/internal/request"
	"github.com/volley/volley/internal/sys/race"
	"github.com/volley/volley/pml/ob1/wire"
)

// Send sends buf, and with sync set waits for its receive.
func (c *Comm) Send(ctx context.Context, dst, tag int, buf []byte, sync bool) error {
	engine := c.layer.engine
	if !engine.TryLock() {
		engine.Lock()
	}
	var err error
	if sync || !c.sendToRing(dst, tag, buf) {
		err = c.send(ctx, dst, tag, buf, sync)
	}
	engine.Unlock()
	return err
}

func (c *Comm) send(ctx context.Context, dst, tag int, buf []byte, sync bool) error {
	p := c.destination(dst)
	if !sync && c.sendNow(p, tag, buf) {
		return nil
	}
	op := c.queueSend(p, dst, tag, buf, sync)
	p.advanceNow()
	op.Block(ctx)
	_, err := op.Collect()
	return err
}

// Isend starts Send.
func (c *Comm) Isend(dst, tag int, buf []byte, sync bool) request.Handle {
	engine := c.layer.engine
	if !engine.TryLock() {
		engine.Lock()
	}
	h := c.sent.Handle(tag, len(buf))
	if sync || !c.sendToRing(dst, tag, buf) {
		h = c.isend(dst, tag, buf, sync)
	}
	engine.Unlock()
	return h
}

func (c *Comm) isend(dst, tag int, buf []byte, sync bool) request.Handle {
	p := c.destination(dst)
	gather := p.batcher != nil && p.gathers(len(buf))
	if !sync && !gather && c.sendNow(p, tag, buf) {
		p.markBurst()
		return c.sent.Handle(tag, len(buf))
	}
	h := c.queueSend(p, dst, tag, buf, sync).Handle()
	if gather {
		c.layer.engine.Expedite()
	} else {
		p.advanceNow()
	}
	p.markBurst()
	return h
}

// TrySend takes the whole message now, or none of it.
func (c *Comm) TrySend(dst, tag int, buf []byte) (sent bool, err error) {
	l := c.layer
	l.engine.Lock()
	defer l.engine.Unlock()
	p := c.destination(dst)
	if c.sendToRing(dst, tag, buf) || c.sendNow(p, tag, buf) {
		return true, nil
	}
	l.bml.Connect(p.Peer)
	l.engine.Poll()
	switch {
	case c.sendErr(p) != nil:
		return false, c.describe("send", dst, tag, c.sendErr(p))
	case p.primary == nil:
		return false, nil
	case len(buf) > p.account.longest():
		return false, c.describe("send", dst, tag, core.Invalidf(
			"TrySend takes at most %d bytes, half of the peer's eager_budget, not %d", p.account.longest(), len(buf)))
	case len(buf) <= p.eager:
		return c.sendNow(p, tag, buf), nil
	case p.backlog.first != nil || cost(len(buf)) > p.account.credit:
		return false, nil
	}
	// No one frame holds it, so it goes in several, from a copy.
	p.account.credit -= cost(len(buf))
	copied := l.messages.get(len(buf))
	copy(copied.data, buf)
	op := c.newSend(p, dst, tag, copied.data)
	op.copied = copied
	op.Abandon()
	p.backlog.push(op)
	p.schedule()
	p.advance()
	return true, nil
}

func (c *Comm) destination(rank int) *peer {
	if rank == c.self {
		c.sentToSelf = true
	}
	return c.peer(rank)
}

// sendToRing is sendNow for a message of one frame, which it writes to the ring itself.
func (c *Comm) sendToRing(dst, tag int, buf []byte) bool {
	p := c.known(dst)
	if len(buf) > pipeChunk || p == nil || p.outlet == nil ||
		c.err != nil || p.backlog.first != nil || !p.affordsEager(len(buf)) || !p.outlet.Writable() {
		return false
	}
	race.Send(p.Name)
	out := &p.outlet.Out
	if line := out.NextLine(); line != nil && len(buf) <= ring.LineRoom-wire.EnvelopeSize {
		wire.PutEager((*[wire.EnvelopeSize]byte)(line[:]), tag, c.context)
		out.PublishLine(ring.Frame, wire.EnvelopeSize+copy(line[wire.EnvelopeSize:], buf))
		out.FinishLine()
	} else {
		header := (*[wire.EnvelopeSize]byte)(c.layer.header[:])
		if wire.PutEager(header, tag, c.context); !out.Write(ring.Frame, header[:], buf) {
			return false
		}
	}
	p.account.credit -= cost(len(buf))
	p.outlet.Notify()
	return true
}

// sendNow sends a whole message without an operation, or does nothing.
func (c *Comm) sendNow(p *peer, tag int, buf []byte) bool {
	if c.err != nil || p.backlog.first != nil {
		return false
	}
	return len(buf) > pipeChunk && p.sendIfPiped(c.context, tag, buf) || p.affordsEager(len(buf)) && p.sendEager(c.context, tag, buf)
}

func (c *Comm) sendErr(p *peer) error { return cmp.Or(c.err, p.sendErr()) }

func (p *peer) affordsEager(length int) bool {
	return length <= p.eager && cost(length) <= p.account.credit
}

func (p *peer) sendEager(context uint64, tag int, buf []byte) bool {
	header := (*[wire.EnvelopeSize]byte)(p.layer.header[:])
	wire.PutEager(header, tag, context)
	if !p.send(p.primary, header[:], buf) {
		return false
	}
	p.account.credit -= cost(len(buf))
	return true
}

// queueSend puts a send behind those that wait already.
func (c *Comm) queueSend(p *peer, dst, tag int, buf []byte, sync bool) *sendOp {
	if len(buf) <= p.eager && cost(len(buf)) > p.account.credit {
		c.layer.engine.Poll() // a rank that only sends has not yet seen the credit that came back
	}
	op := c.newSend(p, dst, tag, buf)
	op.sync = sync
	if err := c.sendErr(p); err != nil {
		op.fail(err)
		return op
	}
	p.backlog.push(op)
	if p.primary == nil {
		c.layer.bml.Connect(p.Peer)
	} else {
		p.schedule()
	}
	return op
}

// sendBacklog starts queued sends in order, until the link is full.
func (p *peer) sendBacklog() (work int) {
	for op := p.backlog.first; op != nil; op = p.backlog.first {
		switch {
		case op.copied != nil:
			if work += op.sendLong(); op.state != long || op.offset < len(op.buf) {
				return work
			}
			p.backlog.pop().succeed()
		case !op.sync && p.affordsEager(len(op.buf)):
			if !p.sendEager(op.comm.context, op.Status.Tag, op.buf) {
				return work
			}
			p.backlog.pop().succeed()
		default:
			if !op.announce() {
				return work
			}
			p.backlog.pop()
		}
		work++
	}
	return work
}

// sendLong sends as much of a TrySend's copy as there is room for.
func (op *sendOp) sendLong() (frames int) {
	p := op.peer
	if op.state == queued {
		h := wire.Header{Kind: wire.Long, Tag: op.Status.Tag, Context: op.comm.context, Length: len(op.buf)}
		if !p.send(p.primary, h.Append(p.layer.header[:0]), nil) {
			return 0
		}
		op.state = long
	}
	more := wire.Header{Kind: wire.More}
	for ; op.offset < len(op.buf); frames++ {
		part := op.buf[op.offset:min(op.offset+p.maxFrame-wire.MoreSize, len(op.buf))]
		if !p.send(p.primary, more.Append(p.layer.header[:0]), part) {
			break
		}
		op.offset += len(part)
	}
	return frames
}
