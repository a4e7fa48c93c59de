package ob1

import (
	"errors"
	"fmt"

	"github.com/volley/volley/internal/core"
	"github.com/volley/volley/pml/base/match"
	"github.com/volley/volley/pml/ob1/wire"
)

// A transfer is the state of a receive whose payload is still at the sender.
type transfer struct {
	id       uint64 // in peer.receives
	accepted bool
	placed   int // bytes that have been given a place
	arrived  int // those of them that are there
}

// wanted is the part of the buffer that the message fills.
func (op *recvOp) wanted() []byte { return op.buf[:min(len(op.buf), op.Status.Len)] }

func (op *recvOp) startTransfer() {
	p := op.message.from.peer
	switch {
	case p.Ended != nil: // a claimed message outlives its sender, but its payload does not
		op.cutShort(p.Ended)
	case len(op.wanted()) == 0:
		op.Complete(nil)
	default:
		op.id = p.receives.Add(op)
		p.fetches.Push(op)
		p.schedule()
	}
}

var errClosedMidway = fmt.Errorf("%w: it closed in the middle of a message", core.ErrProcFailed)

// cutShort fails a transfer whose sender is gone. From any source, ErrPeerClosed would mean that
// no other sender is left.
func (op *recvOp) cutShort(err error) {
	if op.node.Key.Source == match.Any && errors.Is(err, core.ErrPeerClosed) {
		err = errClosedMidway
	}
	op.fail(err)
}

// fetch reads the payload from the sender's memory if it can, and else asks for it.
func (op *recvOp) fetch() {
	m := op.message
	if m.from.getter == nil || len(m.data) == 0 || !m.from.getter.Get(op.wanted(), m.data, op) {
		op.accept()
	}
}

func (op *recvOp) accept() {
	op.accepted = true
	op.message.from.peer.tell(wire.Header{Kind: wire.Accept, Length: len(op.wanted()), Send: op.message.send, Receive: op.id})
}

// Complete implements btl.Completion, for Get.
func (op *recvOp) Complete(err error) {
	if err != nil {
		op.accept()
		return
	}
	op.message.from.peer.tell(wire.Header{Kind: wire.Finish, Send: op.message.send})
	op.filled()
}

var errStrayData = errors.New("data that fits no receive")

// place returns the receive for a piece of data, and where in its buffer the piece goes.
func (p *peer) place(h *wire.Header, size int) (*recvOp, []byte, error) {
	op, known := p.receives.Get(h.Receive)
	if !known || !op.accepted || size <= 0 || max(h.Offset, op.placed) > len(op.wanted())-size {
		return nil, nil, errStrayData
	}
	op.placed += size
	return op, op.buf[h.Offset : h.Offset+size], nil
}

func (op *recvOp) pieceArrived(size int) {
	if op.arrived += size; op.arrived == len(op.wanted()) {
		op.filled()
	}
}

func (op *recvOp) endTransfer() {
	p := op.message.from.peer
	p.receives.Remove(op.id)
	p.layer.messages.put(op.message)
	op.message, op.transfer = nil, transfer{}
}
