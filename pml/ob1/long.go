package ob1

import (
	"errors"

	"github.com/volley/volley/pml/ob1/wire"
)

// A Long message comes unasked, in several frames. It goes straight into a receive that is posted when
// it starts, and is otherwise put together first.
type assembly struct {
	partial *message // nil between such messages
	filling *recvOp
	filled  int
}

// pipeChunk is how far the receiver's copy lags behind the sender's.
const pipeChunk = 8 << 10

// sendIfPiped sends a message in parts, if the peer's ring has room for all and that is the quicker way.
func (p *peer) sendIfPiped(context uint64, tag int, buf []byte) bool {
	switch {
	case !p.canPipe(len(buf)):
		return false
	case len(buf) <= p.eager:
		p.pipe(context, tag, buf)
		return true
	case p.outlet.Link.Shares(buf): // one plain copy beats both ways
		return false
	case p.contests == nil:
		p.contests = new(contests)
	}
	c := p.contests.of(len(buf))
	if c.start(p.sends.Len() == 0) == fetched {
		return false
	}
	p.pipe(context, tag, buf)
	c.finish(piped, len(buf))
	return true
}

// canPipe reports whether a whole message can be written to the peer's ring now.
func (p *peer) canPipe(length int) bool {
	out := p.outlet
	return out != nil && p.eager > 0 && length <= min(out.Longest, p.account.granted/4) && cost(length) <= p.account.credit &&
		out.Writable() && out.Out.Takes(1+(length+pipeChunk-1)/pipeChunk, wire.MoreSize+pipeChunk)
}

// pipe follows canPipe. Only a link that is ending can refuse a frame then, and the message is lost
// with it, as an eager one would be.
func (p *peer) pipe(context uint64, tag int, buf []byte) {
	p.account.credit -= cost(len(buf))
	h := wire.Header{Kind: wire.Long, Tag: tag, Context: context, Length: len(buf)}
	p.send(p.primary, h.Append(p.layer.header[:0]), nil)
	if tray, offset, ok := p.outlet.Bounce.Give(len(buf)); ok {
		for at := 0; at < len(buf); at += pipeChunk {
			h = wire.Header{Kind: wire.Tray, Offset: offset + at, Length: copy(tray[at:min(at+pipeChunk, len(buf))], buf[at:])}
			p.send(p.primary, h.Append(p.layer.header[:0]), nil)
		}
		return
	}
	more := append(p.layer.header[:0], byte(wire.More))
	for len(buf) > 0 {
		n := min(len(buf), pipeChunk)
		p.send(p.primary, more, buf[:n])
		buf = buf[n:]
	}
}

func (l *link) beginLong(h *wire.Header) {
	op := l.receiveFor(h)
	if op == nil {
		l.assembly = assembly{partial: l.newMessage(h, h.Length)}
	} else {
		l.assembly = assembly{partial: l.newMessage(h, 0), filling: op}
		op.beginFilling(l.partial)
	}
	l.peer.partials++
}

// receiveFor takes the receive that a message matches, unless it is one without a buffer.
func (l *link) receiveFor(h *wire.Header) *recvOp {
	if l.comm == nil {
		return nil
	}
	if d := &l.peer.layer.direct; d.takes(l, h.Tag) {
		d.post()
	}
	n := l.comm.posted.Find(keyOf(int(l.source), h.Tag))
	if n == nil || n.Value.purpose != receiving {
		return nil
	}
	l.comm.posted.Remove(n)
	return n.Value
}

func (op *recvOp) beginFilling(m *message) {
	op.posted, op.Status, op.message = false, m.status(), m
	op.source, op.tag = op.Status.Source, op.Status.Tag
	op.id = m.from.peer.receives.Add(op)
	op.NoteMatch()
}

func (l *link) moreInTray(offset, length int) error {
	var part []byte
	if l.lane != nil {
		part = l.lane.Bounce.Part(offset, length)
	}
	if part == nil {
		return errors.New("a part of a message in no tray that the sender holds")
	}
	err := l.more(part)
	if err == nil && l.partial == nil {
		l.lane.Bounce.Keep(offset)
	}
	return err
}

func (l *link) more(part []byte) error {
	m, op := l.partial, l.filling
	if m == nil || len(part) > m.length-l.filled {
		return errors.New("more of a message than was promised")
	}
	dst := m.data
	if op != nil {
		dst = op.buf
	}
	copy(dst[min(l.filled, len(dst)):], part)
	if l.filled += len(part); l.filled < m.length {
		return nil
	}
	l.assembly = assembly{}
	l.peer.partials--
	if op != nil {
		m.refund()
		op.filled()
		return nil
	}
	if err := l.enter(m.context); err != nil { // the communicator may have been made meanwhile
		return err
	}
	m.comm, m.node.Key.Source = l.comm, l.source
	m.arrive()
	return nil
}
