package cm

import (
	"context"
	"errors"
	"fmt"

	"github.com/volley/volley/internal/core"
	"github.com/volley/volley/internal/request"
	"github.com/volley/volley/mtl"
	"github.com/volley/volley/pml/base/match"
)

// A recvOp is a receive or a probe.
type recvOp struct {
	request.Op
	node match.Node[*recvOp]
	recvState
}

type recvState struct {
	comm        *Comm
	purpose     purpose
	source, tag int // as asked for, until it matches
	fromAny     bool
	buf         []byte

	queue   *match.Posted[*recvOp] // where it waits to match
	loan    *loan                  // while the transport has it
	doom    error                  // if it is being cancelled there
	claimed *message
}

type purpose uint8

const (
	receiving purpose = iota
	discarding
	probing
	claiming
)

// await glances first: a reply that comes at once then has fewer calls to return through.
func (op *recvOp) await(ctx context.Context) (core.Status, error) {
	if engine := op.comm.layer.engine; !op.Finished() && engine.Alone() {
		engine.Glance()
	}
	op.Block(ctx)
	return op.Collect()
}

func (op *recvOp) enter(queue *match.Posted[*recvOp]) {
	op.queue = queue
	if queue.Add(&op.node); queue != &op.comm.posted {
		op.comm.layer.unposted++
		op.comm.layer.disturb()
	}
}

func (op *recvOp) leave() {
	op.queue.Remove(&op.node)
	op.left()
}

func (op *recvOp) left() {
	if op.queue != &op.comm.posted {
		op.comm.layer.unposted--
	}
	op.queue = nil
}

// completed takes what the transport has matched. After an error it stays where it is, until its peer is given up.
func (op *recvOp) completed(c *mtl.Completion, slot []byte) {
	l, p := op.comm.layer, op.loan.peer
	op.loan, l.overtaken = nil, true
	if c.Err == nil {
		l.arrive(c.Bits, slot[:c.Len], op)
	} else if !errors.Is(c.Err, core.ErrCanceled) {
		p.suspect(c.Err)
	}
	if op.queue != nil && op.doom != nil {
		op.retract(op.doom)
	}
}

// retract fails an operation that waits, unless the transport has just matched it.
func (op *recvOp) retract(err error) {
	if l, n := op.comm.layer, op.loan; n != nil {
		if hopeless := n.peer.buried || l.closed != nil; !l.recall(n) {
			if op.doom = err; !hopeless {
				return
			}
			l.writeOff(n)
		}
		op.loan = nil
	}
	op.leave()
	op.fail(err)
}

// match pairs op with m. Both have left their queues, unless op is a probe.
func (op *recvOp) match(m *message) {
	op.Status = m.status()
	switch op.purpose {
	case probing:
		op.Finish(nil)
	case claiming:
		op.claimed = m
		op.Finish(nil)
	default:
		m.receiveWith(op)
	}
}

// Take implements request.Claim.
func (op *recvOp) Take(buf []byte, discard bool) {
	m, from := op.claimed, op.claimed.from
	if op.claimed, op.buf, op.purpose = nil, buf, receiving; discard {
		op.purpose = discarding
	}
	if closed := op.comm.layer.closed; closed != nil {
		op.fail(closed)
		return
	}
	m.receiveWith(op)
	from.advanceNow()
}

// filled finishes a receive that holds all that fits.
func (op *recvOp) filled() {
	if room := len(op.buf); op.Status.Len > room && op.purpose == receiving {
		op.failMatched(fmt.Errorf("%w: %d bytes into %d", core.ErrTruncated, op.Status.Len, room))
		return
	}
	op.buf = nil
	op.Finish(nil)
}

func (op *recvOp) failMatched(err error) {
	if op.fromAny && errors.Is(err, core.ErrPeerClosed) { // which would say that nobody is left
		err = fmt.Errorf("%w: it closed in the middle of a message", core.ErrProcFailed)
	}
	op.source, op.tag = op.Status.Source, op.Status.Tag
	op.fail(err)
}

func (op *recvOp) fail(err error) {
	op.buf = nil
	op.Finish(op.Describe(err))
}

// Withdraw implements request.Owner. A receive that has matched runs to its end.
func (op *recvOp) Withdraw() {
	if op.queue != nil {
		op.retract(core.ErrCanceled)
	}
}

// Describe implements request.Owner.
func (op *recvOp) Describe(err error) error {
	if op.purpose >= probing {
		return op.comm.members.Describe("probe", op.source, op.tag, err)
	}
	return op.comm.members.Describe("recv", op.source, op.tag, err)
}

// Recycle implements request.Owner.
func (op *recvOp) Recycle() {
	spare(&op.comm.layer.spareReceives, op)
	op.recvState = recvState{}
}
