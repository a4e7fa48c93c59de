package cm

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/volley/volley/mtl"
	"github.com/volley/volley/pml/cm/wire"
)

// A fetch brings a long payload, one piece at a time. The receiver says how much it has room for, so the
// transport never truncates; and each piece has bits of its own, so nothing else can match it.
type fetch struct {
	rest     []byte  // that is yet to be filled; nil unless the fetch is under way
	receive  *recvOp // nil while a Copy has not matched
	unwanted bool
	lost     error // why the payload will never come

	// Of the piece that has been asked for.
	size    int
	ticket  uint64
	loan    *loan
	arrived bool
	sound   bool // the sender has vouched for it
}

func (l *Layer) piecesPerPeer() int { return min(8, l.limits.Receives/4) }

func (m *message) startFetch(dst []byte) {
	p := m.from
	m.rest = dst
	p.layer.transfers++
	if p.buried {
		m.endFetch(p.sendErr())
		return
	}
	p.wanted.Push(m)
	p.schedule()
}

// askForPieces posts each receive before it asks, so that no piece has to be kept.
func (p *peer) askForPieces() (work int) {
	l := p.layer
	for ; p.wanted.Len() > 0 && len(p.moving) < l.piecesPerPeer() && l.lent[fetchingPiece] < l.limits.Receives/2; work++ {
		m := *p.wanted.At(0)
		if p.self {
			p.wanted.Pop().fetchFromSelf()
			continue
		}
		n := l.lend(fetchingPiece, p)
		if n == nil {
			break
		}
		l.tickets++
		m.size, m.ticket = min(len(m.rest), l.limits.Message, p.hello.Message), l.tickets&(l.layout.Piece-1)
		n.pinner.Pin(&m.rest[0])
		if taken, err := l.transport.Recv(n.id, l.layout.Piece|m.ticket, 0, m.rest[:m.size]); !taken {
			if l.takeBack(n); err != nil {
				p.suspect(err)
			}
			break
		}
		n.message, m.loan, m.arrived, m.sound = m, n, false, false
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
	op, found := m.from.sends.Get(m.send)
	if !found {
		m.endFetch(m.from.sendErr())
		return
	}
	copy(m.rest, op.buf)
	op.end(nil)
	m.endFetch(nil)
}

func (m *message) pieceArrived(c *mtl.Completion) {
	p := m.from
	p.seen++
	p.wake() // its send may have completed
	switch m.loan = nil; {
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

func (p *peer) vouched(ticket uint64) {
	if i := slices.IndexFunc(p.moving, func(m *message) bool { return m.ticket == ticket }); i >= 0 {
		p.moving[i].sound = true
		p.moving[i].nextPiece()
	}
}

func (m *message) nextPiece() {
	if !m.arrived || !m.sound {
		return
	}
	if m.rest = m.rest[m.size:]; len(m.rest) == 0 {
		m.endFetch(nil)
		return
	}
	m.makeWay()
	m.from.wanted.Push(m)
}

// makeWay lets another piece be asked for.
func (m *message) makeWay() {
	p := m.from
	p.moving = slices.DeleteFunc(p.moving, func(other *message) bool { return other == m })
	if p.wanted.Len() > 0 || len(m.rest) > 0 {
		p.schedule()
	}
}

// abandonFetch ends a fetch that has asked for a piece, as soon as the transport cannot write to it.
func (m *message) abandonFetch(err error) {
	if m.lost = err; m.loan == nil || m.from.layer.recall(m.loan) {
		m.loan = nil
		m.endFetch(err)
	}
}

func (m *message) endFetch(err error) {
	op := m.receive
	if m.loan != nil {
		m.from.layer.writeOff(m.loan)
		m.loan, m.data = nil, nil
	}
	m.rest, m.receive, m.lost = nil, nil, err
	m.makeWay()
	m.from.layer.transfers--
	switch {
	case op != nil && err != nil:
		op.failMatched(err)
	case op != nil:
		copy(op.buf, m.data)
		m.free()
		op.filled()
	case m.unwanted:
		m.free()
	case err != nil && m.queue != nil:
		m.discard()
	}
}
