//go:build verbs && linux && cgo

package verbs

import (
	"github.com/volley/volley/btl"
	"github.com/volley/volley/btl/verbs/internal/plan"
	"github.com/volley/volley/btl/verbs/internal/wire"
	"github.com/volley/volley/cgo/ibverbs"
	"github.com/volley/volley/internal/core"
	"github.com/volley/volley/internal/sys"
)

const (
	maxStreams = 8 // that a link has taken and not completed
	maxOffers  = 4 // pieces that the peer has yet to read
	copySize   = plan.BufferSize - wire.MaxPieceSize
)

// outgoing is the sending half of a link's streams. They go in order, piece by piece. A piece is
// offered to the peer to read, or else copied, so a lack of lockable memory only slows it down.
type outgoing struct {
	streams core.Queue[stream]
	gone    int // how many streams, from the front, have no piece left to send
	offers  core.Queue[offer]
	next    registration
}

type stream struct {
	header    wire.Header
	payload   []byte
	done      btl.Completion
	sent      int
	copyUntil int // bytes before this are not worth trying to register
}

type offer struct {
	region *region
	size   int
	last   bool // of its stream
}

func (l *link) Stream(header, payload []byte, done btl.Completion) bool {
	if l.state != open || l.out.streams.Len() == maxStreams {
		return false
	}
	s := stream{payload: payload, done: done}
	s.header.Set(header)
	if len(payload) < l.device.transport.config.zeroCopyFrom && l.device.persistentRegion(payload, ibverbs.RemoteRead) == nil {
		s.copyUntil = len(payload)
	}
	l.out.streams.Push(s)
	l.poller.schedule(l)
	return true
}

// sendPieces reports whether it has sent them all.
func (l *link) sendPieces() bool {
	for o := &l.out; o.gone < o.streams.Len(); {
		s := o.streams.At(o.gone)
		copying := s.sent < s.copyUntil
		if l.state > leaving || copying && !l.copyPiece(s) || !copying && !l.offerPiece(s) {
			return false
		}
		if s.sent == len(s.payload) {
			o.gone++
			if copying {
				l.completeStream(nil)
			}
		}
	}
	return true
}

// copyPiece waits for earlier offers, because the peer cannot put a copied piece aside.
func (l *link) copyPiece(s *stream) bool {
	if l.out.offers.Len() > 0 || !l.canSend(plan.BufferSize) {
		return false
	}
	data := s.payload[s.sent:min(s.sent+copySize, s.copyUntil)]
	l.stagePiece(wire.Copied, s, wire.Piece{Length: len(data)}, data)
	l.device.copied += len(data)
	return true
}

// offerPiece returns false if it has to wait.
func (l *link) offerPiece(s *stream) bool {
	d, offers := l.device, l.out.offers.Len()
	if offers == maxOffers || offers > 0 && d.exposed+d.sizes.Piece > d.sizes.MaxExposed || !l.canSend(wire.MaxPieceSize) {
		return false
	}
	rest := s.payload[s.sent:]
	r, size, ready := l.registerPiece(&l.out.next, rest, ibverbs.RemoteRead)
	if !ready {
		return false
	}
	if r == nil {
		if offers == 0 { // otherwise wait, since finished offers may free enough lockable memory
			s.copyUntil = s.sent + size
		}
		return offers == 0
	}
	d.exposed += size
	l.out.offers.Push(offer{r, size, size == len(rest)})
	l.stagePiece(wire.Offered, s, wire.Piece{Length: size, Address: uint64(sys.Address(rest)), Key: r.RemoteKey}, nil)
	d.post() // the peer reads this piece while the next is registered
	return true
}

func (l *link) stagePiece(kind wire.Kind, s *stream, piece wire.Piece, data []byte) {
	piece.Total, piece.Header = len(s.payload), s.header
	head := piece.Append(make([]byte, 0, wire.MaxPieceSize))
	room := l.stageSend(kind, len(head)+len(data))
	copy(room[copy(room, head):], data)
	s.sent += piece.Length
}

// piecesRead releases the oldest offers, which the peer has read.
func (l *link) piecesRead(count int) error {
	if count > l.out.offers.Len() {
		return wire.ErrCorrupt
	}
	for range count {
		if l.withdrawOffer().last {
			l.completeStream(nil)
		}
	}
	return nil
}

func (l *link) withdrawOffer() offer {
	o := l.out.offers.Pop()
	l.device.release(o.region)
	l.device.exposed -= o.size
	return o
}

func (l *link) completeStream(err error) {
	l.out.gone--
	l.out.streams.Pop().done.Complete(err)
}

func (l *link) failStreams(err error) {
	l.out.next.discard()
	for l.out.offers.Len() > 0 {
		l.withdrawOffer()
	}
	for l.out.gone = l.out.streams.Len(); l.out.gone > 0; {
		l.completeStream(err)
	}
}
