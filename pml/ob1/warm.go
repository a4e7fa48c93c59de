package ob1

import (
	"slices"

	"github.com/volley/volley/internal/core"
	"github.com/volley/volley/internal/request"
)

// A warmOp waits for the route to a peer.
type warmOp struct {
	request.Op
	comm *Comm
	rank int
}

// Warm starts to connect to a rank.
func (c *Comm) Warm(rank int) request.Handle {
	c.layer.engine.Lock()
	defer c.layer.engine.Unlock()
	op := &warmOp{comm: c, rank: rank}
	op.Init(c.layer.engine, op)
	if c.err != nil {
		op.Finish(op.Describe(c.err))
		return op.Handle()
	}
	p := c.peer(rank)
	p.warming = append(p.warming, op)
	c.layer.bml.Connect(p.Peer)
	if p.Route != nil || p.sendErr() != nil {
		p.finishWarming()
	}
	return op.Handle()
}

func (p *peer) finishWarming() {
	for _, op := range p.warming {
		if err := p.sendErr(); err != nil {
			op.Finish(op.Describe(err))
		} else {
			op.Finish(nil)
		}
	}
	p.warming = nil
}

// Withdraw implements request.Owner. The connection goes on being made.
func (op *warmOp) Withdraw() {
	p := op.comm.peer(op.rank)
	p.warming = slices.DeleteFunc(p.warming, func(other *warmOp) bool { return other == op })
	op.Finish(op.Describe(core.ErrCanceled))
}

// Describe implements request.Owner.
func (op *warmOp) Describe(err error) error {
	return op.comm.describe("connect", op.rank, core.AnyTag, err)
}

// Recycle implements request.Owner.
func (*warmOp) Recycle() {}
