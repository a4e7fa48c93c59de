package ob1

import (
	"fmt"

	"github.com/volley/volley/internal/core"
	"github.com/volley/volley/internal/request"
	"github.com/volley/volley/pml/base/match"
	"github.com/volley/volley/pml/ob1/wire"
)

// A recvOp is a receive or a probe.
type recvOp struct {
	request.Op
	node match.Node[*recvOp]

	comm        *Comm
	source, tag int // as asked for, until it matches
	buf         []byte
	purpose     purpose
	posted      bool

	message *message // claimed, or announced and on its way
	transfer
}

type purpose uint8

const (
	receiving purpose = iota
	probing
	claiming
	discarding
)

func newRecvOp(l *Layer) *recvOp {
	op := &recvOp{}
	op.node.Value = op
	op.Init(l.engine, op)
	return op
}

func (op *recvOp) init(c *Comm, purpose purpose, source, tag int, buf []byte) {
	op.comm, op.purpose, op.source, op.tag, op.buf = c, purpose, source, tag, buf
	op.node.Key = keyOf(source, tag)
}

func (op *recvOp) queue() *match.Posted[*recvOp] {
	if op.purpose == probing {
		return &op.comm.probes
	}
	return &op.comm.posted
}

// match pairs op with m. Both have left their queues, unless op is a probe.
func (op *recvOp) match(m *message) {
	op.posted, op.Status = false, m.status()
	switch op.purpose {
	case probing:
		op.Finish(nil)
	case claiming:
		op.message = m
		op.Finish(nil)
	default:
		op.receive(m)
	}
}

// Take implements request.Claim.
func (op *recvOp) Take(buf []byte, discard bool) {
	m, from := op.message, op.message.from.peer
	op.message, op.buf, op.purpose = nil, buf, receiving
	if discard {
		op.purpose = discarding
	}
	if op.comm.layer.closed != nil {
		op.fail(op.comm.layer.closed)
		return
	}
	op.receive(m)
	from.advanceNow()
}

func (op *recvOp) receive(m *message) {
	op.source, op.tag = op.Status.Source, op.Status.Tag
	if m.kind == wire.Announce {
		op.message = m
		op.NoteMatch()
		op.startTransfer()
		return
	}
	copy(op.buf, m.data)
	m.dismiss(wire.Finish)
	op.filled()
}

// filled finishes a receive that holds all that fits.
func (op *recvOp) filled() {
	if op.Status.Len > len(op.buf) && op.purpose != discarding {
		op.source, op.tag = op.Status.Source, op.Status.Tag
		op.fail(fmt.Errorf("%w: %d bytes into %d", core.ErrTruncated, op.Status.Len, len(op.buf)))
		return
	}
	op.finish(nil)
}

func (op *recvOp) fail(err error) { op.finish(op.Describe(err)) }

func (op *recvOp) finish(err error) {
	if op.message != nil {
		op.endTransfer()
	}
	op.buf, op.posted = nil, false
	op.Finish(err)
}

// Withdraw implements request.Owner. A receive that has matched runs to its end.
func (op *recvOp) Withdraw() {
	if op.posted {
		op.queue().Remove(&op.node)
		op.fail(core.ErrCanceled)
	}
}

// Describe implements request.Owner.
func (op *recvOp) Describe(err error) error {
	name := "recv"
	if op.purpose == probing || op.purpose == claiming {
		name = "probe"
	}
	return op.comm.describe(name, op.source, op.tag, err)
}

// Recycle implements request.Owner.
func (op *recvOp) Recycle() {
	l := op.comm.layer
	op.comm = nil
	l.receives.put(op)
}
