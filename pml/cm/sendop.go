package cm

import (
	"cmp"
	"errors"
	"slices"

	"github.com/volley/volley/internal/core"
	"github.com/volley/volley/internal/request"
	"github.com/volley/volley/internal/sys/race"
	"github.com/volley/volley/pml/base/match"
	"github.com/volley/volley/pml/cm/wire"
)

// A sendOp is a send that could not finish at once.
type sendOp struct {
	request.Op
	node match.Node[*sendOp] // in the backlog
	sendState
}

type sendState struct {
	*route
	buf          []byte
	sync, copied bool
	state        sendPhase
	id           uint64 // in peer.sends
	withdrawing  bool

	offset int
	asked  wire.Header // for the piece at offset
	loan   *loan
}

type sendPhase uint8

const (
	queued    sendPhase = iota // the peer knows nothing of it
	announced                  // it waits for the peer's answer
	matched                    // the peer will ask for another piece
	accepted                   // it has
)

func (r *route) newSend(tag int, buf []byte) *sendOp {
	l := r.peer.layer
	op := pop(&l.spareSends)
	if op == nil {
		op = &sendOp{}
		op.node.Value = op
		op.Init(l.engine, op)
	}
	op.route, op.buf, op.Status = r, buf, core.Status{Source: r.comm.rank, Tag: tag, Len: len(buf)}
	return op
}

func (p *peer) unfinishedSends() []*sendOp {
	return slices.AppendSeq(slices.Collect(p.backlog.All()), p.sends.All())
}

// announce starts a send that needs an answer.
func (op *sendOp) announce(kind wire.Kind) bool {
	p := op.peer
	h := wire.Header{Kind: kind, Send: p.sends.Add(op), Length: len(op.buf)}
	var payload []byte
	if kind == wire.Sync {
		payload = op.buf
	}
	if !op.bound() || !p.transmitHeaded(op.bits(op.Status.Tag), h, payload) {
		p.sends.Remove(h.Send)
		return false
	}
	if kind != wire.Announce {
		p.credit -= cost(len(op.buf))
	}
	op.id, op.state, p.unmarked = h.Send, announced, true
	p.layer.transfers++
	return true
}

// answered acts on a word about a send.
func (p *peer) answered(h wire.Header) error {
	op, found := p.sends.Get(h.Send)
	isAccept := h.Kind == wire.Accept || h.Kind == wire.AcceptPart
	switch {
	case !found && p.layer.closed != nil:
	case !found || op.state == accepted || op.state == matched && !isAccept:
		return errors.New("an answer to no send")
	case h.Kind == wire.Finish:
		op.end(nil)
	case h.Kind == wire.Withdrawn:
		op.end(op.withdrawal())
	case h.Kind == wire.Revoked:
		op.end(core.ErrRevoked)
	case h.Length == 0 || h.Length > min(len(op.buf)-op.offset, p.layer.limits.Message) || h.Value >= p.layer.layout.Piece:
		return errors.New("a request for a piece that the message does not have")
	default:
		op.state, op.asked = accepted, h
		p.accepted.Push(op.id)
		p.schedule()
	}
	return nil
}

func (p *peer) sendPieces() (work int) {
	for l := p.layer; p.accepted.Len() > 0 && !p.broken; work++ {
		if op, found := p.sends.Get(*p.accepted.At(0)); found {
			n := l.lend(sendingPiece, p)
			if n == nil {
				break
			}
			piece := op.buf[op.offset:][:op.asked.Length]
			n.pinner.Pin(&piece[0])
			race.Send(p.Name)
			p.unflushed = true
			if !p.offered(l.transport.Send(n.id, p.handle, l.layout.Piece|op.asked.Value, piece)) {
				l.takeBack(n)
				break
			}
			n.send, op.loan = op, n
		}
		p.accepted.Pop()
	}
	return work
}

// pieceLeft vouches for a piece. Without that a receiver could not trust it: a transport may read a buffer
// after its send has failed, and the caller has it back.
func (op *sendOp) pieceLeft(err error) {
	p := op.peer
	switch op.loan = nil; {
	case p.layer.closed != nil && !op.copied:
		op.end(p.layer.closed)
	case err != nil:
		p.suspect(err)
	default:
		p.tell(wire.Header{Kind: wire.Sent, Value: op.asked.Value})
		op.offset, op.state, p.unflushed = op.offset+op.asked.Length, matched, true
		if op.asked.Kind == wire.Accept {
			op.end(nil)
		}
	}
}

func (op *sendOp) end(err error) {
	p := op.peer
	if err != nil {
		err = op.Describe(err)
	}
	if op.id != 0 {
		p.sends.Remove(op.id)
		p.layer.transfers--
	}
	if op.copied {
		p.copies--
		p.flushIfDue()
	}
	if op.loan != nil {
		p.layer.writeOff(op.loan)
	} else if op.copied {
		p.layer.recycle(op.buf)
	}
	op.buf, op.loan = nil, nil
	op.Finish(err)
}

func (op *sendOp) withdrawal() error { return cmp.Or(op.comm.err, core.ErrCanceled) }

// Withdraw implements request.Owner.
func (op *sendOp) Withdraw() {
	p := op.peer
	op.withdraw()
	p.advanceNow()
}

// withdraw asks the peer, once that knows of the send: only the peer can tell whether it has matched.
func (op *sendOp) withdraw() {
	if op.state == queued {
		op.peer.backlog.Remove(&op.node)
		op.end(op.withdrawal())
	} else if op.state == announced && !op.withdrawing {
		op.withdrawing = true
		op.peer.tell(wire.Header{Kind: wire.Withdraw, Send: op.id})
	}
}

// Describe implements request.Owner.
func (op *sendOp) Describe(err error) error {
	return op.comm.members.Describe("send", op.rank, op.Status.Tag, err)
}

// Recycle implements request.Owner.
func (op *sendOp) Recycle() {
	spare(&op.peer.layer.spareSends, op)
	op.sendState = sendState{}
}
