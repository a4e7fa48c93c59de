package ob1

import (
	"errors"
	"fmt"

	"github.com/volley/volley/btl"
	"github.com/volley/volley/btl/ring"
	"github.com/volley/volley/internal/core"
	"github.com/volley/volley/internal/sys/cacheline"
	"github.com/volley/volley/internal/sys/race"
	"github.com/volley/volley/pml/base"
	"github.com/volley/volley/pml/base/match"
	"github.com/volley/volley/pml/ob1/wire"
)

// A link is the btl.Sink for ob1's frames on one link. Nothing in a frame is trusted.
type link struct {
	peer   *peer
	getter btl.Getter
	slow   btl.SlowGetter // getter, if it is one
	rings  *btl.Rings     // nil unless it has them

	// The communicator of the last message, and the peer's rank in it.
	comm   *base.Comm
	source int

	partial   *base.Message // the Long message that is arriving
	filled    int           // how much of it has
	streaming *message      // has a piece placed
	streamed  int
	fetching  fetchRun
}

// Deliver implements btl.Sink. An eager message for a posted receive goes straight to its buffer.
func (l *link) Deliver(frame []byte) error {
	p := l.peer
	tag, context, eager := wire.ParseEager(frame)
	if c := l.comm; !eager || c == nil || c.Context != context || l.partial != nil {
		return l.dispatch(frame)
	}
	payload := frame[wire.EnvelopeSize:]
	if err := p.Charge(len(payload)); err != nil {
		return err
	}
	var op *base.Recv
	if n := l.comm.Posted.Take(match.Key{Source: int32(l.source), Tag: int32(tag)}); n != nil {
		op = n.Value
	}
	l.deliverTo(op, tag, payload)
	return nil
}

// DeliverBatch implements btl.RingSink. It takes eager messages on the link's current communicator. After a match it stops at
// the first that has no receive, since that is likely to be posted next.
func (l *link) DeliverBatch(from *btl.Rings, limit int) (count int) {
	c, p := l.comm, l.peer
	if c == nil || l.partial != nil {
		return 0
	}
	for matched := false; count < limit; count++ {
		frame := from.In.PeekLine(ring.Frame)
		if frame == nil {
			frame = from.In.PeekKind(ring.Frame)
		}
		tag, context, eager := wire.ParseEager(frame)
		if !eager || context != c.Context || !p.Covers(len(frame)-wire.EnvelopeSize) {
			break
		}
		var op *base.Recv
		if n := c.Posted.Take(match.Key{Source: int32(l.source), Tag: int32(tag)}); n != nil {
			op, matched = n.Value, true
		} else if matched {
			break
		}
		if race.Enabled {
			race.Receive(p.layer.Directory.Self())
		}
		payload := frame[wire.EnvelopeSize:]
		p.Held += base.Cost(len(payload))
		if op != nil && op.Purpose == base.Receiving && len(payload) <= len(op.Buf) && op.Unwatched() {
			buf := op.Buf
			op.FinishUnwatched(core.Status{Source: l.source, Tag: tag, Len: len(payload)})
			op.Buf, op.Waiting = nil, false
			p.Refund(len(payload))
			cacheline.Copy(buf, payload)
		} else {
			l.deliverTo(op, tag, payload)
		}
		if from.In.Release() {
			from.Link.ReturnedRoom()
		}
	}
	return count
}

// deliverTo gives an eager message, which has been charged for, to the receive that it has matched, or to nil.
func (l *link) deliverTo(op *base.Recv, tag int, payload []byte) {
	p := l.peer
	if op != nil && op.Purpose == base.Receiving {
		op.Fill(l.source, tag, payload)
		p.Refund(len(payload))
		l.noteCompletion()
		return
	}
	m := p.layer.CopyOf(payload)
	m.From, m.Comm, m.Context = &p.Peer, l.comm, l.comm.Context // to assign a whole Envelope takes twice as long
	m.Source, m.Tag, m.Length, m.Send, m.Payload = l.source, tag, len(payload), 0, base.Here
	m.Arrive(op)
}

// noteCompletion says that the frame in hand has completed an operation.
func (l *link) noteCompletion() {
	if l.rings != nil {
		l.rings.Completed = true
	}
}

func (l *link) dispatch(frame []byte) error {
	p := l.peer
	if part, ok := wire.ParseMore(frame); ok {
		return l.more(part)
	}
	var h wire.Header
	rest, err := h.Parse(frame)
	if err != nil {
		return err
	}
	switch h.Kind {
	case wire.Bounce:
		return l.moreInBounceBuffer(h.Offset, h.Length)
	case wire.Data:
		m, dst, err := p.place(&h, len(rest))
		if err == nil {
			m.pieceArrived(cacheline.Copy(dst, rest))
		}
		return err
	case wire.Accept:
		return p.accept(&h)
	case wire.Withdraw:
		p.WithdrawMessage(h.Send)
		return nil
	case wire.Finish:
		l.noteCompletion()
		return p.Answered(base.Finish, h.Send)
	case wire.Withdrawn:
		return p.Answered(base.Withdrawn, h.Send)
	case wire.Revoked:
		return p.Answered(base.Revoked, h.Send)
	case wire.Credit:
		return p.deposit(h.Length)
	case wire.Supply:
		return p.Supply(h.Send, rest)
	default:
		return l.begin(&h, rest)
	}
}

// begin handles the first frame of a message.
func (l *link) begin(h *wire.Header, rest []byte) error {
	p := l.peer
	switch {
	case l.partial != nil:
		return errors.New("a message in the middle of another")
	case (h.Kind == wire.Sync || h.Kind == wire.Announce) && h.Send == 0:
		return errors.New("a message without the id that its answer needs")
	case h.Kind == wire.Announce && len(rest) > btl.MaxKey:
		return fmt.Errorf("a key of %d bytes", len(rest))
	}
	if err := l.enter(h.Context); err != nil {
		return err
	}
	e := base.Envelope{From: &p.Peer, Comm: l.comm, Context: h.Context, Source: l.source, Tag: h.Tag, Length: h.Length, Send: h.Send}
	switch h.Kind {
	case wire.Eager, wire.Sync:
		e.Length = len(rest)
	case wire.Announce:
		e.Payload = base.AtSender
	}
	if err := p.Admit(&e); err != nil {
		return err
	}
	if h.Kind == wire.Long && h.Length > 0 {
		l.beginLong(&e)
		return nil
	}
	op := e.Match()
	if op != nil && op.Purpose == base.Receiving && e.Payload == base.Here {
		p.answerSync(h.Send)
		l.deliverTo(op, h.Tag, rest)
		return nil
	}
	m := p.layer.CopyOf(rest) // the payload, or an announcement's key
	m.Envelope, m.Protocol.(*message).link = e, l
	m.Arrive(op)
	return nil
}

// enter sets comm and source for a context. comm is nil if there is no such communicator yet.
func (l *link) enter(context uint64) error {
	if l.comm != nil && l.comm.Context == context && !l.comm.Freed {
		return nil
	}
	l.comm = l.peer.layer.Comms[context]
	if l.comm == nil {
		return nil
	}
	source, member := l.comm.Group.Rank(l.peer.Name)
	if !member {
		l.comm = nil
		return fmt.Errorf("a message for communicator %#x, of which the sender is no member", context)
	}
	l.source = source
	return nil
}

// Place implements btl.Sink.
func (l *link) Place(header []byte, size int) (dst []byte, err error) {
	var h wire.Header
	rest, err := h.Parse(header)
	if err != nil || h.Kind != wire.Data || len(rest) > 0 {
		return nil, errors.Join(errStrayData, err)
	}
	l.streaming, dst, err = l.peer.place(&h, size)
	l.streamed = size
	return dst, err
}

// Placed implements btl.Sink.
func (l *link) Placed() { l.streaming.pieceArrived(l.streamed) }

// Ended implements btl.Sink. The peer fails what is pending when its last link has ended.
func (*link) Ended(error) {}
