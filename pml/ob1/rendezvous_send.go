package ob1

import (
	"github.com/volley/volley/bml"
	"github.com/volley/volley/btl"
	"github.com/volley/volley/internal/sys/race"
	"github.com/volley/volley/pml/base"
	"github.com/volley/volley/pml/ob1/wire"
)

const (
	piecesPerPoll = 4 // for each peer, so that a long message does not hold up the others
	leastStripe   = 32 << 10
	mostStripe    = 256 << 10
	// longestUnstriped is where stripes begin to make up for the round trip that a Get on one link saves.
	longestUnstriped = 2 * leastStripe
)

// A sendOp is ob1's part of a send that could not finish at once.
type sendOp struct {
	base.Send
	key []byte // from Expose; its storage outlives the send
	sendState
}

type sendState struct {
	opened  bool   // it is a TrySend's copy, and its More frames are going
	broken  bool   // a link lost a piece; it fails when the peer ends
	receive uint64 // the id that accepted it
	offset  int    // of the first byte that no link has taken
	streams int    // pieces that links have borrowed
}

// NewSend implements base.Protocol.
func (*Layer) NewSend() *base.Send {
	op := &sendOp{}
	op.Protocol = op
	return &op.Send
}

func (op *sendOp) peer() *peer { return op.Peer.Protocol.(*peer) }

// Lent implements base.SendProtocol.
func (op *sendOp) Lent() bool { return op.Phase == base.Moving || len(op.key) > 0 }

// Release implements base.SendProtocol.
func (op *sendOp) Release(err error) {
	op.conceal()
	op.sendState = sendState{}
	if p, length := op.peer(), op.Status.Len; err == nil && p.tuners != nil && length > p.Eager && length > pipelineChunk {
		p.tuners.of(length).finish(rendezvous, length)
	}
}

// announce sends the first frame of a send that the peer must answer. A short synchronous one
// carries its payload.
func (op *sendOp) announce() bool {
	p := op.peer()
	op.ID = p.Sends.Add(&op.Send)
	if p.getter != nil && len(op.Buf) > p.Eager && (len(p.Route) == 1 || len(op.Buf) <= longestUnstriped) {
		op.key = p.getter.Expose(op.key, op.Buf)
	}
	h, rest := wire.Header{Kind: wire.Announce, Tag: op.Status.Tag, Context: op.Comm.Context, Length: len(op.Buf), Send: op.ID}, op.key
	if p.AffordsEager(len(op.Buf)) {
		h.Kind, rest = wire.Sync, op.Buf
	}
	if !p.send(p.primary, h.Append(p.layer.header[:0]), rest) {
		op.conceal()
		p.Sends.Remove(op.ID)
		op.ID = 0
		return false
	}
	if h.Kind == wire.Sync {
		p.Spend(len(op.Buf))
	}
	op.Phase = base.Announced
	return true
}

func (op *sendOp) conceal() {
	if p := op.peer(); len(op.key) > 0 && p.getter != nil {
		p.getter.Conceal(op.key)
	}
	op.key = op.key[:0]
}

// accept acts on an Accept frame.
func (p *peer) accept(h *wire.Header) error {
	send, err := p.SendFor(h.Send)
	if send == nil {
		return err
	}
	op := send.Protocol.(*sendOp)
	if op.Phase != base.Announced || h.Length == 0 || h.Length > len(op.Buf) {
		return base.ErrStrayAnswer
	}
	op.conceal()
	op.LeaveUnpaid()
	op.Phase, op.receive, op.Buf = base.Moving, h.Receive, op.Buf[:h.Length]
	p.accepted.Push(op)
	p.Schedule(bml.OB1)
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
		if op.offset == len(op.Buf) {
			p.accepted.Pop().finishIfSent()
		}
	}
	return pieces
}

func (op *sendOp) sendPiece() bool {
	p := op.peer()
	size := btl.MaxStream
	if len(p.Route) > 1 {
		size = min(max(len(op.Buf)/len(p.Route), leastStripe), mostStripe)
	}
	piece := op.Buf[op.offset:min(op.offset+size, len(op.Buf))]
	link := p.NextStripe()
	h := wire.Header{Kind: wire.Data, Receive: op.receive, Offset: op.offset}
	header := h.Append(p.layer.header[:0])

	streamer, streams := link.Link.(btl.Streamer)
	var taken bool
	if streams && len(piece) > p.Eager {
		race.Send(p.Name)
		taken = streamer.Stream(header, piece, op)
		if taken {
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
	op.streams--
	op.broken = op.broken || err != nil
	op.finishIfSent()
}

func (op *sendOp) finishIfSent() {
	if !op.broken && op.offset == len(op.Buf) && op.streams == 0 {
		op.End(nil)
	}
}
