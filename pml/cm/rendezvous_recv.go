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
	arrived   bool
	confirmed bool // by the sender; see pieceLeft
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
		n := l.acquire(fetchingPiece, p)
		if n == nil {
			break
		}
		l.tickets++
		m.size, m.ticket = min(len(m.rest), l.limits.Message, p.hello.Message), l.tickets&(l.layout.Piece-1)
		n.pinner.Pin(&m.rest[0])
		if taken, err := l.transport.Recv(n.id, l.layout.Piece|m.ticket, 0, m.rest[:m.size]); !taken {
			l.retire(n)
			if err != nil {
				p.suspect(err)
			}
			break
		}
		n.message, m.operation, m.arrived, m.confirmed = m, n, false, false
		p.moving = append(p.moving, p.wanted.Pop())
		h := wire.Header{Kind: wire.Accept, Send: m.send, Length: m.size, Value: m.ticket}
		if m.size < len(m.rest) {
			h.Kind = wire.AcceptPart
		}
		p.tell(h)
	}
	return work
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
	if i := slices.IndexFunc(p.moving, func(m *message) bool { return m.ticket == ticket }); i >= 0 {
		p.moving[i].confirmed = true
		p.moving[i].nextPiece()
	}
}

func (m *message) nextPiece() {
	if !m.arrived || !m.confirmed {
		return
	}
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
	if p.wanted.Len() > 0 || len(m.rest) > 0 {
		p.markBusy()
	}
}

// abandonFetch ends a fetch that has asked for a piece, as soon as the transport cannot write to it.
func (m *message) abandonFetch(err error) {
	m.lost = err
	if m.operation == nil || m.from.layer.recall(m.operation) {
		m.operation = nil
		m.endFetch(err)
	}
}

func (m *message) endFetch(err error) {
	l := m.from.layer
	if m.operation != nil {
		l.abandon(m.operation)
		m.operation, m.Data = nil, nil
	}
	m.rest, m.lost = nil, err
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
