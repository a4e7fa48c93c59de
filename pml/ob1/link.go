package ob1

import (
	"errors"
	"fmt"

	"github.com/volley/volley/bml"
	"github.com/volley/volley/btl"
	"github.com/volley/volley/internal/core"
	"github.com/volley/volley/internal/sys/race"
	"github.com/volley/volley/pml/base/match"
	"github.com/volley/volley/pml/ob1/wire"
)

// A link is the btl.Sink for what one peer sends one way. Nothing in a frame is trusted.
type link struct {
	*bml.Link
	peer   *peer
	getter btl.Getter
	lane   *btl.Rings // nil unless it has one

	// The communicator of the last message, and the peer's rank in it.
	comm   *Comm
	source int32

	assembly
	streaming *recvOp // has a piece placed
	streamed  int
	notice    []byte // the parts that have come
}

func newLink(p *peer, raw *bml.Link) *link {
	l := &link{Link: raw, peer: p, lane: laneOf(raw.Link)}
	l.getter, _ = raw.Link.(btl.Getter)
	return l
}

// Deliver implements btl.Sink. An eager message for a posted receive goes straight to its buffer.
func (l *link) Deliver(frame []byte) error {
	p := l.peer
	if race.Enabled {
		race.Receive(p.layer.directory.Self())
	}
	tag, context, eager := wire.ParseEager(frame)
	if c := l.comm; !eager || c == nil || c.context != context || l.partial != nil {
		return l.dispatch(frame)
	}
	payload := frame[wire.EnvelopeSize:]
	if err := p.charge(len(payload)); err != nil {
		return err
	}
	if d := &p.layer.direct; d.takes(l, tag) && len(payload) <= len(d.buf) {
		d.status = core.Status{Source: int(l.source), Tag: tag, Len: copy(d.buf, payload)}
		d.comm, d.done = nil, true
		p.refund(len(payload))
		return nil
	}
	l.deliverTo(l.comm.posted.Take(match.Key{Source: l.source, Tag: int32(tag)}), tag, payload)
	return nil
}

// deliverTo gives an eager message, which has been charged for, to the receive that it has matched, or to nil.
func (l *link) deliverTo(n *match.Node[*recvOp], tag int, payload []byte) {
	if n != nil && n.Value.purpose == receiving {
		op := n.Value
		op.Status = core.Status{Source: int(l.source), Tag: tag, Len: len(payload)}
		if copy(op.buf, payload) < op.Status.Len {
			op.filled()
		} else { // the same, in fewer calls
			op.buf, op.posted = nil, false
			op.Finish(nil)
		}
		l.peer.refund(len(payload))
		return
	}
	m := l.newMessage(&wire.Header{Kind: wire.Eager, Tag: tag, Context: l.comm.context, Length: len(payload)}, len(payload))
	copy(m.data, payload)
	m.meet(n)
}

func (l *link) dispatch(frame []byte) error {
	p := l.peer
	if part, ok := wire.ParseMore(frame); ok {
		return l.more(part)
	}
	h, rest, err := wire.Parse(frame)
	if err != nil {
		if l.isRiders(err) {
			return p.layer.rider.Sink(l.Link).Deliver(frame)
		}
		return err
	}
	switch h.Kind {
	case wire.Eager, wire.Sync, wire.Long, wire.Announce:
		return l.begin(&h, rest)
	case wire.Tray:
		return l.moreInTray(h.Offset, h.Length)
	case wire.Data:
		op, dst, err := p.place(&h, len(rest))
		if err == nil {
			op.pieceArrived(copy(dst, rest))
		}
		return err
	case wire.Withdraw:
		if m := p.unmatched[h.Send]; m != nil { // else it has matched, and its answer will come
			m.drop()
			p.tell(wire.Header{Kind: wire.Withdrawn, Send: h.Send})
		}
		return nil
	case wire.Notice, wire.NoticePart:
		return l.noticed(rest, h.Kind == wire.Notice)
	case wire.Leave:
		p.parting, p.dismissed = true, true
		p.schedule()
		return nil
	case wire.Nudge:
		if p.layer.guest == nil {
			return errors.New("a nudge for no guest")
		}
		p.layer.guest.Nudged(p.Name, h.Length)
		return nil
	case wire.Credit:
		return p.account.deposit(h.Length)
	default:
		return p.answered(&h)
	}
}

// begin handles the first frame of a message.
func (l *link) begin(h *wire.Header, rest []byte) error {
	p := l.peer
	answerable := h.Kind == wire.Sync || h.Kind == wire.Announce
	switch {
	case l.partial != nil:
		return errors.New("a message in the middle of another")
	case answerable && (h.Send == 0 || p.unmatched[h.Send] != nil):
		return fmt.Errorf("a message with the id %#x, which is not free", h.Send)
	case h.Kind == wire.Announce && len(rest) > btl.MaxKey:
		return fmt.Errorf("a key of %d bytes", len(rest))
	}
	if err := l.enter(h.Context); err != nil {
		return err
	}

	if h.Kind == wire.Eager || h.Kind == wire.Sync {
		h.Length = len(rest)
	}
	if h.Kind != wire.Announce {
		if err := p.charge(h.Length); err != nil {
			return err
		}
	}
	if h.Kind == wire.Long && h.Length > 0 {
		l.beginLong(h)
		return nil
	}
	m := l.newMessage(h, len(rest))
	copy(m.data, rest)
	m.arrive()
	return nil
}

// newMessage returns a message for the link's current communicator, with room for stored bytes.
func (l *link) newMessage(h *wire.Header, stored int) *message {
	m := l.peer.layer.messages.get(stored)
	m.from, m.comm, m.context, m.kind, m.length, m.send = l, l.comm, h.Context, h.Kind, h.Length, h.Send
	m.node.Key = match.Key{Source: l.source, Tag: int32(h.Tag)}
	return m
}

// enter sets comm and source for a context. comm is nil if there is no such communicator yet.
func (l *link) enter(context uint64) error {
	if l.comm != nil && l.comm.context == context && !l.comm.freed {
		return nil
	}
	if l.comm = l.peer.layer.comms[context]; l.comm == nil {
		return nil
	}
	source, member := l.comm.group.Rank(l.peer.Name)
	if !member {
		l.comm = nil
		return fmt.Errorf("a message for communicator %#x, of which the sender is no member", context)
	}
	l.source = int32(source)
	return nil
}

// Place implements btl.Sink.
func (l *link) Place(header []byte, size int) (dst []byte, err error) {
	h, rest, err := wire.Parse(header)
	if l.isRiders(err) {
		return l.peer.layer.rider.Sink(l.Link).Place(header, size)
	}
	if err != nil || h.Kind != wire.Data || len(rest) > 0 {
		return nil, errors.Join(errStrayData, err)
	}
	l.streaming, dst, err = l.peer.place(&h, size)
	l.streamed = size
	return dst, err
}

// Placed implements btl.Sink.
func (l *link) Placed() {
	race.Receive(l.peer.layer.directory.Self())
	op := l.streaming
	if op == nil {
		l.peer.layer.rider.Sink(l.Link).Placed()
		return
	}
	l.streaming = nil
	op.pieceArrived(l.streamed)
}
