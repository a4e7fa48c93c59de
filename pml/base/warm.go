package base

import (
	"slices"

	"github.com/volley/volley/internal/core"
	"github.com/volley/volley/internal/request"
)

// A warmOp waits until a peer can be sent to.
type warmOp struct {
	request.Op
	comm *Comm
	rank int
}

// Warm implements pml.Comm.
func (c *Comm) Warm(rank int) request.Handle {
	c.Engine.Lock()
	defer c.Engine.Unlock()
	op := &warmOp{comm: c, rank: rank}
	op.Init(c.Engine, op)
	if c.Err != nil {
		op.end(c.Err)
		return op.Handle()
	}
	p := c.Peer(rank)
	p.warming = append(p.warming, op)
	p.Protocol.Reach()
	p.FinishWarming()
	return op.Handle()
}

// FinishWarming ends the calls of Warm, if the peer can be sent to now or never will.
func (p *Peer) FinishWarming() {
	err := p.SendErr()
	if p.Eager < 0 && err == nil {
		return
	}
	for _, op := range p.warming {
		op.end(err)
	}
	p.warming = nil
}

func (op *warmOp) end(err error) {
	if err != nil {
		err = op.Describe(err)
	}
	op.Finish(err)
}

// Withdraw implements request.Owner. The connection goes on being made.
func (op *warmOp) Withdraw() {
	p := op.comm.Peer(op.rank)
	p.warming = slices.DeleteFunc(p.warming, func(other *warmOp) bool { return other == op })
	op.end(core.ErrCanceled)
}

// Describe implements request.Owner.
func (op *warmOp) Describe(err error) error {
	return op.comm.Describe("connect", op.rank, core.AnyTag, err)
}

// Recycle implements request.Owner.
func (*warmOp) Recycle() {}
