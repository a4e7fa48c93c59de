package base

import (
	"cmp"
	"errors"

	"github.com/volley/volley/internal/core"
	"github.com/volley/volley/internal/request"
	"github.com/volley/volley/pml/base/match"
)

// A SendProtocol is a layer's part of a send.
type SendProtocol interface {
	// Lent reports whether a transport or the peer may be reading the buffer.
	Lent() bool
	// Release is called as the send ends with err. It clears Copy if that cannot be used again.
	Release(err error)
}

// A Phase is how far a send has come.
type Phase uint8

// The phases.
const (
	Queued    Phase = iota // it is in the backlog
	Announced              // it waits for the peer's answer
	Moving                 // it has matched, and its payload is going
)

// A Send is one that could not finish at once.
type Send struct {
	request.Op
	Protocol SendProtocol
	node     match.Node[*Send]
	sendState
}

type sendState struct {
	Comm  *Comm
	Peer  *Peer
	Buf   []byte
	Copy  *Message // holds Buf, for a TrySend
	Sync  bool
	Phase Phase
	ID    uint64 // in Peer.Sends

	rank         int
	withdrawing  bool
	unpaid       bool
	older, newer *Send // in Comm.sends
}

// NewSend returns a send that is in no queue. It is for Detach or Recycle.
func (c *Comm) NewSend(rank, tag int, buf []byte) *Send {
	op := c.layer.sends.get()
	if op == nil {
		op = c.layer.protocol.NewSend()
		op.node.Value = op
		op.Init(c.Engine, op)
	}
	op.Comm, op.Peer, op.rank, op.Buf = c, c.Peer(rank), rank, buf
	op.Status = core.Status{Source: c.rank, Tag: tag, Len: len(buf)}
	return op
}

// StartSend returns a new send that is in no queue, or that has failed.
func (c *Comm) StartSend(rank, tag int, buf []byte, sync bool) *Send {
	op := c.NewSend(rank, tag, buf)
	op.Sync = sync
	op.list()
	if err := core.FirstError(c.Err, op.Peer.SendErr(), nil); err != nil {
		op.End(err)
	}
	return op
}

// Enqueue puts the send at the end of the backlog.
func (op *Send) Enqueue() { op.Peer.Backlog.Add(&op.node) }

// Dequeue undoes Enqueue.
func (op *Send) Dequeue() { op.Peer.Backlog.Remove(&op.node) }

// JoinUnpaid puts a send that has left the backlog at the end of Peer.Unpaid.
func (op *Send) JoinUnpaid() {
	op.unpaid = true
	op.Peer.Unpaid.Add(&op.node)
}

// LeaveUnpaid undoes JoinUnpaid, if there was one.
func (op *Send) LeaveUnpaid() {
	if op.unpaid {
		op.unpaid = false
		op.Peer.Unpaid.Remove(&op.node)
	}
}

// CanTrySend reports whether the peer could take a message now, or why it never will.
func (c *Comm) CanTrySend(rank, tag, length int) (bool, error) {
	p := c.Peer(rank)
	// Credit comes back a quarter of the budget at a time, so up to a quarter may stay away for good.
	longest := p.Granted / 2
	err := cmp.Or(c.Err, p.SendErr(), p.pollContact())
	if err == nil && p.Eager >= 0 && length > longest {
		err = core.Invalidf("TrySend takes at most %d bytes, half of the peer's eager_budget, not %d", longest, length)
	}
	if err != nil {
		return false, c.Describe("send", rank, tag, err)
	}
	return p.Eager >= 0 && p.Backlog.Empty() && p.Affords(length), nil
}

// Detach has a TrySend's send go on from held, a copy of its buffer, with nobody to collect it.
func (op *Send) Detach(held *Message) {
	op.Copy, op.Buf = held, held.Data
	op.list()
	op.Abandon()
}

// ErrStrayAnswer is a peer's breach of the protocol.
var ErrStrayAnswer = errors.New("an answer that fits no send")

// SendFor returns the send that an answer names. After Stop that may be nil with no error.
func (p *Peer) SendFor(id uint64) (*Send, error) {
	op, found := p.Sends.Get(id)
	if !found && p.layer.Closed == nil {
		return nil, ErrStrayAnswer
	}
	return op, nil
}

// Answered ends a send by the peer's answer.
func (p *Peer) Answered(control Control, id uint64) error {
	op, err := p.SendFor(id)
	switch {
	case op == nil:
		return err
	case op.Phase != Announced || control == Withdrawn && !op.withdrawing:
		return ErrStrayAnswer
	case control == Withdrawn:
		op.End(op.withdrawal())
	case control == Revoked:
		op.End(core.ErrRevoked)
	default:
		op.End(nil)
	}
	return nil
}

// End finishes a send that is not in the backlog.
func (op *Send) End(err error) {
	if op.ID != 0 {
		op.Peer.Sends.Remove(op.ID)
	}
	op.unlist()
	op.LeaveUnpaid()
	op.Protocol.Release(err)
	if op.Copy != nil {
		op.Comm.layer.Recycle(op.Copy)
	}
	if err != nil {
		err = op.Describe(err)
	}
	op.Buf = nil
	op.Finish(err)
}

func (op *Send) withdrawal() error { return cmp.Or(op.Comm.Err, core.ErrCanceled) }

// Withdraw implements request.Owner.
func (op *Send) Withdraw() {
	p := op.Peer
	op.withdraw()
	p.Protocol.SendQueued()
}

// withdraw asks the peer once that knows of the send, because only the peer can tell whether it has matched.
func (op *Send) withdraw() {
	switch {
	case op.Phase == Queued:
		op.Dequeue()
		op.End(op.withdrawal())
	case op.Phase == Announced && !op.withdrawing:
		op.withdrawing = true
		op.Peer.Protocol.Tell(Withdraw, op.ID)
	}
}

// Describe implements request.Owner.
func (op *Send) Describe(err error) error {
	return op.Comm.Describe("send", op.rank, op.Status.Tag, err)
}

// Recycle implements request.Owner.
func (op *Send) Recycle() {
	op.Comm.layer.sends.put(op)
	op.sendState = sendState{}
}
