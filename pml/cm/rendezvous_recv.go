package cm

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/volley/volley/mtl"
	"github.com/volley/volley/pml/base"
	"github.com/volley/volley/pml/cm/wire"
)

// A message is cm's part of one that has arrived.
type message struct {
	base.Message
	fetch
}

// A fetch brings a long payload, one piece at a time. The receiver says how much it has room for, so the
// transport never truncates; and each piece has bits of its own, so nothing else can match it.
type fetch struct {
	from     *peer
	channel  int
	send     uint64 // the id at the sender
	rest     []byte // that is yet to be filled; nil unless the fetch is under way
	released bool   // the message is recycled when the fetch ends
	lost     error  // why the payload will never come

	// Of the piece that has been asked for.
	size      int
	ticket    uint64
	operation *operation
	bulk      *bulk  // where it is to arrive
	staging   []byte // takes it in place of rest, unless nil
	arrived   bool
	confirmed bool   // by the sender; see pieceLeft
	number    uint64 // among those that it has confirmed
}

// NewMessage implements base.Protocol.
func (*Layer) NewMessage() *base.Message {
	m := &message{}
	m.Protocol = m
	return &m.Message
}

// Fetch implements base.MessageProtocol. A TrySend's copy is being fetched already.
func (m *message) Fetch() {
	switch {
	case m.lost != nil:
		m.Receive.FailMatched(m.lost)
	case m.Payload == base.AtSender:
		m.startFetch(m.Receive.Wanted())
	}
}

// Release implements base.MessageProtocol.
func (m *message) Release(refused bool) {
	p := m.from
	if refused && m.Comm == nil { // no Free will release its channel
		p.release(m.channel)
	}
	m.released = true
	if m.rest == nil {
		m.fetch = fetch{}
		p.layer.Recycle(&m.Message)
	}
}

func (l *Layer) piecesPerPeer() int { return min(8, l.limits.Receives/4) }

func (m *message) startFetch(dst []byte) {
	p := m.from
	m.rest = dst
	p.layer.transfers++
	if p.dropped {
		m.endFetch(p.SendErr())
		return
	}
	p.wanted.Push(m)
	p.markBusy()
}

// askForPieces posts each receive before it asks, so that no piece has to be kept.
func (p *peer) askForPieces() (work int) {
	l := p.layer
	for ; p.wanted.Len() > 0 && len(p.moving) < l.piecesPerPeer() && l.pending[fetchingPiece] < l.limits.Receives/2; work++ {
		m := *p.wanted.At(0)
		if p.self {
			p.wanted.Pop().fetchFromSelf()
			continue
		}
		if !m.postPiece() {
			break
		}
		p.moving = append(p.moving, p.wanted.Pop())
		h := wire.Header{Kind: wire.Accept, Send: m.send, Length: m.size, Value: m.ticket}
		if m.size < len(m.rest) {
			h.Kind = wire.AcceptPart
		}
		p.tell(h)
	}
	return work
}

// postPiece posts the receive for the next piece, or returns false.
func (m *message) postPiece() bool {
	p, l := m.from, m.from.layer
	b, staged := l.bulkEndpoint()
	if !p.redirect(b) {
		return false
	}
	n := l.acquire(fetchingPiece, p)
	if n == nil {
		return false
	}
	piece := m.rest[:min(len(m.rest), l.limits.Message, p.hello.Message)]
	if staged {
		m.staging = l.takeStaging(min(len(piece), stagedPiece))
		piece = m.staging
	}
	l.tickets++
	m.size, m.ticket = len(piece), l.tickets&(l.layout.Piece-1)
	n.pinner.Pin(&piece[0])
	if taken, err := p.recvPiece(l.transportOf(b), n.id, l.layout.Piece|m.ticket, piece); !taken {
		l.retire(n)
		l.returnStaging(&m.staging)
		if err != nil {
			p.suspect(err)
		}
		return false
	}
	n.message, n.bulk, m.operation, m.bulk, m.arrived, m.confirmed = m, b, n, b, false, false
	b.count(1)
	return true
}

func (p *peer) recvPiece(at mtl.Transport, op mtl.Op, bits uint64, piece []byte) (taken bool, err error) {
	if receiver, ok := at.(mtl.PeerReceiver); ok {
		return receiver.RecvFrom(op, p.handle, bits, piece)
	}
	return at.Recv(op, bits, 0, piece)
}

func (m *message) fetchFromSelf() {
	op, found := m.from.Sends.Get(m.send)
	if !found {
		m.endFetch(m.from.SendErr())
		return
	}
	copy(m.rest, op.Buf)
	op.End(nil)
	m.endFetch(nil)
}

func (m *message) pieceArrived(c *mtl.Completion) {
	p := m.from
	p.seen++
	p.wake() // its send may have completed
	p.oweReceipt()
	m.operation = nil
	switch {
	case m.lost != nil:
		m.endFetch(m.lost)
	case c.Err != nil || c.Len != m.size:
		p.suspect(cmp.Or(c.Err, fmt.Errorf("a piece of %d bytes in place of %d", c.Len, m.size)))
	default:
		m.arrived = true
		m.nextPiece()
	}
	p.answerFlush()
}

func (p *peer) confirmPiece(ticket uint64) {
	p.piecesConfirmed++
	p.oweReceipt()
	if i := slices.IndexFunc(p.moving, func(m *message) bool { return m.ticket == ticket }); i >= 0 {
		p.moving[i].confirmed, p.moving[i].number = true, p.piecesConfirmed
		p.moving[i].nextPiece()
	}
}

func (m *message) nextPiece() {
	if !m.arrived || !m.confirmed {
		return
	}
	copy(m.rest, m.staging)
	m.from.layer.returnStaging(&m.staging)
	m.rest = m.rest[m.size:]
	if len(m.rest) == 0 {
		m.endFetch(nil)
		return
	}
	m.stopMoving()
	m.from.wanted.Push(m)
}

// stopMoving takes m out of those that are moving, which lets another piece be asked for.
func (m *message) stopMoving() {
	p := m.from
	p.moving = slices.DeleteFunc(p.moving, func(other *message) bool { return other == m })
	m.bulk.count(-1)
	m.bulk = nil
	if p.wanted.Len() > 0 || len(m.rest) > 0 {
		p.markBusy()
	}
}

// abandonFetch ends a fetch that has asked for a piece, as soon as the transport cannot write to its buffer.
func (m *message) abandonFetch(err error) {
	l := m.from.layer
	m.lost = err
	switch {
	case m.operation == nil || l.recall(m.operation):
	case m.staging != nil:
		l.abandon(m.operation)
	default: // its completion ends it, or else the closing of its endpoint
		if m.from.dropped {
			l.strand(m.bulk)
			m.bulk = nil
		}
		return
	}
	m.operation = nil
	m.endFetch(err)
}

// endFetch needs the transport to have let go.
func (m *message) endFetch(err error) {
	l := m.from.layer
	m.rest, m.staging, m.lost = nil, nil, err
	m.stopMoving()
	l.transfers--
	switch op := m.Receive; {
	case op != nil && err != nil:
		op.FailMatched(err)
	case op != nil:
		copy(op.Buf, m.Data)
		op.Filled()
	case m.released:
		m.Release(false)
	case err == nil:
		m.Payload = base.Here
	case m.Kept():
		m.Discard()
	}
}
