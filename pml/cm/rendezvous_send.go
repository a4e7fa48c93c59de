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
	asked     wire.Header  // for the piece at offset; zero until the peer asks for it
	target    *pieceTarget // where it wants that piece
	operation *operation
	bulk      *bulk  // that sends it
	staging   []byte // a copy that is sent in its place, unless nil
	lost      error  // how the send ends, once the transport has let go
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
	op.Phase, op.asked, op.target = base.Moving, h, p.target
	p.accepted.Push(op.ID)
	p.markBusy()
	return nil
}

func (p *peer) sendPieces() (work int) {
	for ; p.accepted.Len() > 0 && !p.broken; work++ {
		if send, found := p.Sends.Get(*p.accepted.At(0)); found && !send.Protocol.(*sendOp).sendPiece() {
			break
		}
		p.accepted.Pop()
	}
	return work
}

// sendPiece starts the piece that has been asked for, or returns false.
func (op *sendOp) sendPiece() bool {
	p, l := op.route.peer, op.route.peer.layer
	b, staged := l.bulkEndpoint()
	to, err := p.pieceHandle(b, op.target)
	if err != nil {
		p.suspect(err)
		return false
	}
	n := l.acquire(sendingPiece, p)
	if n == nil {
		return false
	}
	piece := op.Buf[op.offset:][:op.asked.Length]
	if staged && op.staging == nil { // it is kept after a refusal
		op.staging = l.takeStaging(len(piece))
		copy(op.staging, piece)
	}
	if staged {
		piece = op.staging
	} else {
		l.returnStaging(&op.staging)
	}
	n.pinner.Pin(&piece[0])
	race.Send(p.Name)
	p.unflushed = true
	taken := p.offered(l.transportOf(b).Send(n.id, to, l.layout.Piece|op.asked.Value, piece))
	if b != nil && !taken {
		b.refused = true
	}
	if !taken {
		l.retire(n)
		return false
	}
	n.send, n.bulk, op.operation, op.bulk = op, b, n, b
	b.count(1)
	return true
}

// outlivePeer keeps a send from failing with its peer while the transport may read the caller's buffer.
func (op *sendOp) outlivePeer(err error) {
	p, l := op.route.peer, op.route.peer.layer
	if op.operation == nil || op.staging != nil || l.transport == nil {
		return
	}
	p.Sends.Remove(op.ID)
	l.transfers--
	op.ID, op.lost = 0, err
	l.strand(op.bulk)
}

// pieceLeft confirms a piece to the receiver, which could not trust it otherwise: a receiver that copies from
// another process may read a buffer after its send has failed and the caller has it back.
func (op *sendOp) pieceLeft(err error) {
	p, asked := op.route.peer, op.asked
	op.operation = nil
	p.layer.returnStaging(&op.staging)
	if op.lost != nil {
		op.End(op.lost)
		return
	}
	op.bulk.count(-1)
	switch {
	case p.layer.Closed != nil && op.Copy == nil:
		op.End(p.layer.Closed)
	case err != nil:
		p.suspect(err)
	default:
		p.tell(wire.Header{Kind: wire.Sent, Value: asked.Value})
		p.piecesSent++
		if op.bulk != nil {
			op.bulk.sent[p] = p.piecesSent
		}
		op.offset, op.asked, p.unflushed = op.offset+asked.Length, wire.Header{}, true
		if asked.Kind == wire.Accept {
			op.End(nil)
		}
	}
}
