package cm

import (
	"errors"

	"github.com/volley/volley/internal/sys/race"
	"github.com/volley/volley/pml/base"
	"github.com/volley/volley/pml/cm/wire"
)

// A sendOp is cm's part of a send that could not finish at once.
type sendOp struct {
	base.Send
	sendState
}

type sendState struct {
	route     *route
	offset    int
	asked     wire.Header // for the piece at offset; zero until the peer asks for it
	operation *operation
}

// NewSend implements base.Protocol.
func (*Layer) NewSend() *base.Send {
	op := &sendOp{}
	op.Protocol = op
	return &op.Send
}

// Lent implements base.SendProtocol.
func (op *sendOp) Lent() bool { return op.operation != nil }

// Release implements base.SendProtocol.
func (op *sendOp) Release(error) {
	p := op.Peer.Protocol.(*peer)
	if op.ID != 0 {
		p.layer.transfers--
	}
	if op.Copy != nil {
		p.copies--
		p.flushIfDue()
	}
	if op.operation != nil {
		p.layer.abandon(op.operation)
		op.Copy = nil
	}
	op.sendState = sendState{}
}

// announce starts a send that needs an answer.
func (op *sendOp) announce(kind wire.Kind) bool {
	r, p := op.route, op.route.peer
	h := wire.Header{Kind: kind, Send: p.Sends.Add(&op.Send), Length: len(op.Buf)}
	var payload []byte
	if kind == wire.Sync {
		payload = op.Buf
	}
	if !r.bind() || !p.transmitHeaded(r.bits(op.Status.Tag), h, payload) {
		p.Sends.Remove(h.Send)
		return false
	}
	if kind != wire.Announce {
		p.Spend(len(op.Buf))
	}
	op.ID, op.Phase, p.unmarked = h.Send, base.Announced, true
	p.layer.transfers++
	return true
}

// accept acts on a request for a piece.
func (p *peer) accept(h wire.Header) error {
	send, err := p.SendFor(h.Send)
	if send == nil {
		return err
	}
	op := send.Protocol.(*sendOp)
	switch {
	case op.asked.Length != 0:
		return base.ErrStrayAnswer
	case h.Length == 0 || h.Length > min(len(op.Buf)-op.offset, p.layer.limits.Message) || h.Value >= p.layer.layout.Piece:
		return errors.New("a request for a piece that the message does not have")
	}
	op.Phase, op.asked = base.Moving, h
	p.accepted.Push(op.ID)
	p.markBusy()
	return nil
}

func (p *peer) sendPieces() (work int) {
	for l := p.layer; p.accepted.Len() > 0 && !p.broken; work++ {
		if send, found := p.Sends.Get(*p.accepted.At(0)); found {
			op, n := send.Protocol.(*sendOp), l.acquire(sendingPiece, p)
			if n == nil {
				break
			}
			piece := op.Buf[op.offset:][:op.asked.Length]
			n.pinner.Pin(&piece[0])
			race.Send(p.Name)
			p.unflushed = true
			taken := p.offered(l.transport.Send(n.id, p.handle, l.layout.Piece|op.asked.Value, piece))
			if !taken {
				l.retire(n)
				break
			}
			n.send, op.operation = op, n
		}
		p.accepted.Pop()
	}
	return work
}

// pieceLeft confirms a piece to the receiver, which could not trust it otherwise: a transport may read a buffer
// after its send has failed and the caller has it back.
func (op *sendOp) pieceLeft(err error) {
	p, asked := op.route.peer, op.asked
	op.operation = nil
	switch {
	case p.layer.Closed != nil && op.Copy == nil:
		op.End(p.layer.Closed)
	case err != nil:
		p.suspect(err)
	default:
		p.tell(wire.Header{Kind: wire.Sent, Value: asked.Value})
		op.offset, op.asked, p.unflushed = op.offset+asked.Length, wire.Header{}, true
		if asked.Kind == wire.Accept {
			op.End(nil)
		}
	}
}
