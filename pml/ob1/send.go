package ob1

import (
	"context"

	"github.com/volley/volley/bml"
	"github.com/volley/volley/internal/request"
	"github.com/volley/volley/pml/base"
	"github.com/volley/volley/pml/ob1/wire"
)

// Send implements pml.Comm.
func (c *Comm) Send(ctx context.Context, dst, tag int, buf []byte, sync bool) error {
	if !sync && c.sendLent(dst, tag, buf) {
		return nil
	}
	return c.send(ctx, dst, tag, buf, sync)
}

func (c *Comm) send(ctx context.Context, dst, tag int, buf []byte, sync bool) error {
	c.Engine.Lock()
	defer c.Engine.Unlock()
	p := c.destination(dst)
	if !sync && c.sendNow(p, dst, tag, buf) {
		return nil
	}
	op := c.startSend(p, dst, tag, buf, sync, false)
	p.Flush()
	op.Block(ctx)
	_, err := op.Collect()
	return err
}

// Isend implements pml.Comm.
func (c *Comm) Isend(dst, tag int, buf []byte, sync bool) request.Handle {
	if !sync && c.sendLent(dst, tag, buf) {
		return c.Sent.Handle(tag, len(buf))
	}
	return c.isend(dst, tag, buf, sync)
}

func (c *Comm) isend(dst, tag int, buf []byte, sync bool) request.Handle {
	c.Engine.Lock()
	defer c.Engine.Unlock()
	p := c.destination(dst)
	gather := p.batches && p.countBurst(p.frameLength(len(buf)))
	if !sync && !gather && c.sendNow(p, dst, tag, buf) {
		p.markBurst()
		return c.Sent.Handle(tag, len(buf))
	}
	h := c.startSend(p, dst, tag, buf, sync, gather).Handle()
	if gather {
		c.Engine.Expedite()
	} else {
		p.Flush()
		p.markBurst()
	}
	return h
}

// TrySend implements pml.Comm.
func (c *Comm) TrySend(dst, tag int, buf []byte) (sent bool, err error) {
	if c.sendLent(dst, tag, buf) {
		return true, nil
	}
	c.Engine.Lock()
	defer c.Engine.Unlock()
	p := c.destination(dst)
	if p.batches && p.countBurst(len(buf)) && c.Err == nil && p.AffordsEager(len(buf)) {
		c.queueCopy(p, dst, tag, c.layer.CopyOf(buf))
		c.Engine.Expedite()
		return true, nil
	}
	defer p.markBurst()
	if c.sendNow(p, dst, tag, buf) {
		return true, nil
	}
	p.Connect()
	c.Engine.Poll()
	if possible, err := c.CanTrySend(dst, tag, len(buf)); !possible {
		return false, err
	}
	if len(buf) <= p.Eager {
		return c.sendNow(p, dst, tag, buf), nil
	}
	// No one frame holds it, so it goes in several, from a copy.
	held := c.layer.LongCopyOf(buf)
	p.reclaim()
	if possible, err := c.CanTrySend(dst, tag, len(buf)); !possible {
		c.layer.Recycle(held)
		return false, err
	}
	c.queueCopy(p, dst, tag, held)
	p.Flush()
	return true, nil
}

// queueCopy queues a TrySend's copy of its message, and pays for it.
func (c *Comm) queueCopy(p *peer, dst, tag int, held *base.Message) {
	p.Spend(len(held.Data))
	op := c.NewSend(dst, tag, held.Data)
	op.Detach(held)
	op.Enqueue()
	p.Schedule(bml.OB1)
}

// destination returns the peer that a send is for, with its credit and its ring under the engine's lock.
func (c *Comm) destination(rank int) *peer {
	c.NoteSend(rank)
	p := c.peer(rank)
	p.reclaim()
	return p
}

// sendNow sends a whole message without an operation, or does nothing.
func (c *Comm) sendNow(p *peer, dst, tag int, buf []byte) bool {
	if c.Err != nil || !p.Backlog.Empty() {
		return false
	}
	sent := len(buf) > pipelineChunk && p.sendIfPipelined(c.Context, tag, buf) || p.AffordsEager(len(buf)) && p.sendEager(c.Context, tag, buf)
	if sent {
		c.lend(dst, p, len(buf))
	}
	return sent
}

func (p *peer) sendEager(context uint64, tag int, buf []byte) bool {
	if !p.sendPaid(context, tag, buf) {
		return false
	}
	p.Spend(len(buf))
	return true
}

// sendPaid sends an eager message, and leaves the credit to the caller.
func (p *peer) sendPaid(context uint64, tag int, buf []byte) bool {
	header := (*[wire.EnvelopeSize]byte)(p.layer.header[:])
	wire.PutEager(header, tag, context)
	return p.send(p.primary, header[:], buf)
}

// startSend begins a send that needs an operation. It waits in the backlog if others do, if the link is full, or to be gathered.
func (c *Comm) startSend(p *peer, dst, tag int, buf []byte, sync, gather bool) *base.Send {
	if len(buf) <= p.Eager && !p.Affords(len(buf)) {
		p.lookForCredit(len(buf))
	}
	op := c.StartSend(dst, tag, buf, sync)
	switch {
	case op.Finished():
	case p.primary == nil:
		op.Enqueue()
		p.Connect()
	case !gather && !p.Scheduled(bml.OB1) && p.Backlog.Empty() && op.Protocol.(*sendOp).begin():
		op.Protocol.(*sendOp).begun()
	default:
		op.Enqueue()
		p.Schedule(bml.OB1)
	}
	return op
}

// sendBacklog starts queued sends in order, until the link is full. Those that were announced get credit first.
func (p *peer) sendBacklog() (work int) {
	for work = p.supply(); !p.Backlog.Empty(); work++ {
		op := p.Backlog.First().Protocol.(*sendOp)
		var taken bool
		switch {
		case op.Copy == nil:
			taken = op.begin()
		case len(op.Buf) <= p.Eager:
			taken = p.sendPaid(op.Comm.Context, op.Status.Tag, op.Buf)
		default:
			work += op.sendCopy()
			taken = op.opened && op.offset == len(op.Buf)
		}
		if !taken {
			break
		}
		op.Dequeue()
		op.begun()
	}
	return work
}

// begin sends the first frame, unless the link is full.
func (op *sendOp) begin() bool {
	if p := op.peer(); !op.Sync && p.AffordsEager(len(op.Buf)) {
		return p.sendEager(op.Comm.Context, op.Status.Tag, op.Buf)
	}
	return op.announce()
}

// begun follows begin, once the send is not in the backlog.
func (op *sendOp) begun() {
	if op.Phase == base.Queued {
		op.End(nil)
	} else if !op.Sync && len(op.Buf) <= min(op.Peer.Eager, longestSupplied) {
		op.JoinUnpaid()
	}
}
