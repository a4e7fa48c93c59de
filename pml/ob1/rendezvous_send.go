package ob1

import (
	"fmt"

	"github.com/volley/volley/bml"
	"github.com/volley/volley/btl"
	"github.com/volley/volley/internal/core"
	"github.com/volley/volley/internal/sys/race"
	"github.com/volley/volley/pml/ob1/wire"
)

const (
	piecesPerPoll = 4 // for each peer, so that a long message does not hold up the others
	leastStripe   = 32 << 10
	mostStripe    = 256 << 10
)

// announce sends the first frame of a send that the peer must answer. A short synchronous one
// carries its payload.
func (op *sendOp) announce() bool {
	p := op.peer
	op.id = p.sends.Add(op)
	if p.getter != nil && len(op.buf) > p.eager {
		op.key = p.getter.Expose(op.key, op.buf)
	}
	h := wire.Header{Kind: wire.Announce, Tag: op.Status.Tag, Context: op.comm.context, Length: len(op.buf), Send: op.id}
	rest, spent := op.key, 0
	if p.affordsEager(len(op.buf)) {
		h.Kind, rest, spent = wire.Sync, op.buf, cost(len(op.buf))
	}
	if !p.send(p.primary, h.Append(p.layer.header[:0]), rest) {
		op.conceal()
		p.sends.Remove(op.id)
		op.id = 0
		return false
	}
	p.account.credit -= spent
	op.state = announced
	return true
}

func (op *sendOp) conceal() {
	if len(op.key) > 0 && op.peer.getter != nil {
		op.peer.getter.Conceal(op.key)
	}
	op.key = op.key[:0]
}

// answered handles Accept, Finish, Withdrawn and Revoked.
func (p *peer) answered(h *wire.Header) error {
	op, known := p.sends.Get(h.Send)
	if !known && p.layer.closed != nil {
		return nil
	}
	if !known || op.state != announced || h.Kind == wire.Withdrawn && !op.withdrawing ||
		h.Kind == wire.Accept && (h.Length == 0 || h.Length > len(op.buf)) {
		return fmt.Errorf("an answer of kind %d that fits no send", h.Kind)
	}
	op.conceal()
	switch h.Kind {
	case wire.Accept:
		op.state, op.receive, op.buf = accepted, h.Receive, op.buf[:h.Length]
		p.accepted.Push(op)
		p.schedule()
	case wire.Withdrawn:
		op.fail(op.comm.withdrawn())
	case wire.Revoked:
		op.fail(core.ErrRevoked)
	default:
		op.succeed()
	}
	return nil
}

// sendAccepted sends the next pieces of accepted messages, striped over the route.
func (p *peer) sendAccepted() (pieces int) {
	for refused := 0; p.accepted.Len() > 0 && pieces < piecesPerPoll && refused < len(p.Route); {
		op := *p.accepted.At(0)
		if !op.sendPiece() {
			refused++
			continue
		}
		pieces++
		if op.offset == len(op.buf) {
			p.accepted.Pop().finishIfSent()
		}
	}
	return pieces
}

func (op *sendOp) sendPiece() bool {
	p := op.peer
	size := btl.MaxStream
	if len(p.Route) > 1 {
		size = min(max(len(op.buf)/len(p.Route), leastStripe), mostStripe)
	}
	piece := op.buf[op.offset:min(op.offset+size, len(op.buf))]
	link := p.NextStripe()
	h := wire.Header{Kind: wire.Data, Receive: op.receive, Offset: op.offset}
	header := h.Append(p.layer.header[:0])

	streamer, streams := link.Link.(btl.Streamer)
	var taken bool
	if streams && len(piece) > p.eager {
		race.Send(p.Name)
		if taken = streamer.Stream(header, piece, op); taken {
			op.streams++
		}
	} else {
		piece = piece[:min(len(piece), dataSize(link))]
		taken = p.send(link.Link, header, piece)
	}
	link.Charge(len(piece)) // a full link loses its turn
	if taken {
		op.offset += len(piece)
	}
	return taken
}

// dataSize is the payload of a Data frame. Whole cache lines copy fastest.
func dataSize(link *bml.Link) int { return (link.Limits.MaxFrame - wire.DataSize) &^ 63 }

// Complete implements btl.Completion, for one piece.
func (op *sendOp) Complete(err error) {
	if op.streams--; err != nil {
		op.state = broken
	}
	op.finishIfSent()
}

func (op *sendOp) finishIfSent() {
	if op.state == accepted && op.offset == len(op.buf) && op.streams == 0 {
		op.succeed()
	}
}
