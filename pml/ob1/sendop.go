package ob1

import (
	"github.com/volley/volley/internal/core"
	"github.com/volley/volley/internal/request"
	"github.com/volley/volley/pml/ob1/wire"
)

// A sendOp is a send that could not finish at once.
type sendOp struct {
	request.Op
	sendState
	key []byte // from Expose; its storage outlives the send
}

type sendState struct {
	comm   *Comm
	peer   *peer
	dst    int
	buf    []byte
	copied *message // TrySend's copy, which buf is
	sync   bool
	state  sendPhase

	prev, next *sendOp // in the backlog

	id          uint64 // in peer.sends
	withdrawing bool
	receive     uint64 // the id that accepted it
	offset      int    // of the first byte that no link has taken
	streams     int    // pieces that links have borrowed
}

type sendPhase uint8

const (
	queued    sendPhase = iota // the peer knows nothing of it
	long                       // its More frames are going
	announced                  // it waits for the peer's answer
	accepted                   // its Data frames are going
	broken                     // a link lost a piece; it fails when the peer ends
)

func (c *Comm) newSend(p *peer, dst, tag int, buf []byte) *sendOp {
	op := c.layer.sends.get()
	if op == nil {
		op = &sendOp{}
		op.Init(c.layer.engine, op)
	}
	op.comm, op.peer, op.dst, op.buf = c, p, dst, buf
	op.Status = core.Status{Source: c.rank, Tag: tag, Len: len(buf)}
	return op
}

func (op *sendOp) succeed() {
	if p, length := op.peer, op.Status.Len; p.contests != nil && length > p.eager && length > pipeChunk {
		p.contests.of(length).finish(fetched, length)
	}
	op.finish(nil)
}

func (op *sendOp) fail(err error) { op.finish(op.Describe(err)) }

func (op *sendOp) finish(err error) {
	if op.id != 0 {
		op.peer.sends.Remove(op.id)
	}
	if op.copied != nil {
		op.comm.layer.messages.put(op.copied)
	}
	op.buf, op.key = nil, op.key[:0]
	op.Finish(err)
}

// Withdraw implements request.Owner. Once the peer knows of the send, only the peer can tell
// whether it has matched.
func (op *sendOp) Withdraw() {
	p := op.peer
	switch {
	case op.state == queued:
		p.backlog.remove(op)
		op.fail(op.comm.withdrawn())
	case op.state == announced && !op.withdrawing:
		op.withdrawing = true
		p.tell(wire.Header{Kind: wire.Withdraw, Send: op.id})
	}
	p.advanceNow()
}

// Describe implements request.Owner.
func (op *sendOp) Describe(err error) error {
	return op.comm.describe("send", op.dst, op.Status.Tag, err)
}

// Recycle implements request.Owner.
func (op *sendOp) Recycle() {
	l := op.comm.layer
	op.sendState = sendState{}
	l.sends.put(op)
}

// A sendList is a queue from which any send can be withdrawn in constant time.
type sendList struct{ first, last *sendOp }

func (q *sendList) push(op *sendOp) {
	if op.prev = q.last; q.last == nil {
		q.first = op
	} else {
		q.last.next = op
	}
	q.last = op
}

func (q *sendList) pop() *sendOp {
	op := q.first
	q.remove(op)
	return op
}

func (q *sendList) remove(op *sendOp) {
	if op.prev == nil {
		q.first = op.next
	} else {
		op.prev.next = op.next
	}
	if op.next == nil {
		q.last = op.prev
	} else {
		op.next.prev = op.prev
	}
	op.prev, op.next = nil, nil
}
