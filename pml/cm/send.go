package cm

import (
	"context"

	"github.com/volley/volley/internal/request"
	"github.com/volley/volley/pml/base"
	"github.com/volley/volley/pml/cm/wire"
)

// Send implements pml.Comm.
func (c *Comm) Send(ctx context.Context, dst, tag int, buf []byte, sync bool) error {
	c.Engine.Lock()
	defer c.Engine.Unlock()
	r := c.destination(dst)
	if !sync && r.sendNow(tag, buf) {
		return nil
	}
	op := r.queue(tag, buf, sync)
	op.Block(ctx)
	_, err := op.Collect()
	return err
}

// Isend implements pml.Comm.
func (c *Comm) Isend(dst, tag int, buf []byte, sync bool) request.Handle {
	c.Engine.Lock()
	defer c.Engine.Unlock()
	r := c.destination(dst)
	if !sync && r.sendNow(tag, buf) {
		return c.Sent.Handle(tag, len(buf))
	}
	return r.queue(tag, buf, sync).Handle()
}

// TrySend implements pml.Comm.
func (c *Comm) TrySend(dst, tag int, buf []byte) (sent bool, err error) {
	c.Engine.Lock()
	defer c.Engine.Unlock()
	r := c.destination(dst)
	if r.sendNow(tag, buf) {
		return true, nil
	}
	p := r.peer
	p.Reach()
	c.Engine.Poll()
	c.layer.drain()
	if possible, err := r.canTrySend(tag, len(buf)); !possible {
		return false, err
	}
	if len(buf) <= p.Eager {
		return r.sendNow(tag, buf), nil
	}
	held := c.layer.LongCopyOf(buf)
	possible, err := r.canTrySend(tag, len(buf))
	if !possible || !r.announceCopy(tag, held) {
		c.layer.Recycle(held)
		return false, err
	}
	return true, nil
}

func (r *route) canTrySend(tag, length int) (bool, error) {
	possible, err := r.comm.CanTrySend(r.rank, tag, length)
	if err == nil && r.exhausted() != nil {
		return false, r.comm.Describe("send", r.rank, tag, r.exhausted())
	}
	return possible, err
}

func (r *route) announceCopy(tag int, held *base.Message) bool {
	op := r.comm.NewSend(r.rank, tag, held.Data).Protocol.(*sendOp)
	op.route = r
	if !op.announce(wire.Copy) {
		op.Recycle()
		return false
	}
	op.Detach(held)
	r.peer.copies++
	return true
}

func (c *Comm) destination(rank int) *route {
	r := c.route(rank)
	if r.peer.self {
		c.NoteSend(rank)
		r.peer.Reach()
	}
	return r
}

// sendNow is the fast path: one call of the transport, and no operation.
func (r *route) sendNow(tag int, buf []byte) bool {
	return r.comm.Err == nil && r.peer.Backlog.Empty() && r.peer.AffordsEager(len(buf)) && r.sendPlain(tag, buf)
}

func (r *route) sendPlain(tag int, buf []byte) bool {
	p := r.peer
	if r.out == 0 && !r.bind() || !p.transmit(r.bits(tag), buf) {
		return false
	}
	p.Spend(len(buf))
	p.unmarked, p.unflushed = true, true
	return true
}

// queue puts a send behind those that wait already.
func (r *route) queue(tag int, buf []byte, sync bool) *base.Send {
	p := r.peer
	p.Reach()
	if len(buf) <= p.Eager && (!p.Affords(len(buf)) || p.slots == slotsPerPeer) {
		p.layer.drain() // a rank that only sends has not yet seen what came back
	}
	op := r.comm.StartSend(r.rank, tag, buf, sync)
	if !op.Finished() {
		op.Enqueue()
		op.Protocol.(*sendOp).route = r
		p.markBusy()
		p.SendQueued()
	}
	return op
}

// Prepare implements pml.Comm.
func (*Comm) Prepare(int) {}

// sendBacklog starts queued sends in order, until the transport is full.
func (p *peer) sendBacklog() (work int) {
	for ; p.Eager >= 0 && !p.Backlog.Empty(); work++ {
		op := p.Backlog.First().Protocol.(*sendOp)
		err := op.route.exhausted()
		if err == nil && !op.start() {
			break
		}
		op.Dequeue()
		if op.Phase == base.Queued {
			op.End(err)
		}
	}
	return work
}

func (op *sendOp) start() bool {
	switch p := op.Peer; {
	case !op.Sync && p.AffordsEager(len(op.Buf)):
		return op.route.sendPlain(op.Status.Tag, op.Buf)
	case op.Sync && len(op.Buf)+wire.HeaderSize <= p.Eager && p.Affords(len(op.Buf)):
		return op.announce(wire.Sync)
	}
	return op.announce(wire.Announce)
}
