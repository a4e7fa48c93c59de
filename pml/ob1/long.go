package ob1

import (
	"errors"

	"github.com/volley/volley/pml/base"
	"github.com/volley/volley/pml/ob1/wire"
)

// A Long message comes unasked, in several frames, so that the receiver copies while the sender still does.
// It goes straight into a receive that is posted when it starts, and is otherwise put together first.

// pipelineChunk is how far the receiver's copy lags behind the sender's.
const pipelineChunk = 8 << 10

// sendIfPipelined sends a Long message, if the peer's ring has room for all of it and that is the quicker protocol.
func (p *peer) sendIfPipelined(context uint64, tag int, buf []byte) bool {
	switch {
	case !p.canPipeline(len(buf)):
		return false
	case len(buf) <= p.Eager:
		p.pipeline(context, tag, buf)
		return true
	case p.out.Link.Shares(buf): // one plain copy beats both protocols
		return false
	case p.tuners == nil:
		p.tuners = new(tuners)
	}
	t := p.tuners.of(len(buf))
	chosen := t.start(p.Sends.Len() == 0)
	if chosen == pipelined {
		p.pipeline(context, tag, buf)
		t.finish(pipelined, len(buf))
	}
	return chosen == pipelined
}

// canPipeline reports whether a whole message can be written to the peer's ring now.
func (p *peer) canPipeline(length int) bool {
	out := p.out
	return out != nil && p.Eager > 0 && length <= min(out.Longest, p.Granted/4) && p.Affords(length) &&
		out.Writable() && out.Out.Takes(1+(length+pipelineChunk-1)/pipelineChunk, wire.MoreSize+pipelineChunk)
}

// pipeline follows canPipeline. Only a link that is ending can refuse a frame then, and the message is lost
// with it, as an eager one would be.
func (p *peer) pipeline(context uint64, tag int, buf []byte) {
	p.Spend(len(buf))
	h := wire.Header{Kind: wire.Long, Tag: tag, Context: context, Length: len(buf)}
	p.send(p.primary, h.Append(p.layer.header[:0]), nil)
	if bounce, offset, ok := p.out.Bounce.Give(len(buf)); ok {
		for at := 0; at < len(buf); at += pipelineChunk {
			h = wire.Header{Kind: wire.Bounce, Offset: offset + at, Length: copy(bounce[at:min(at+pipelineChunk, len(buf))], buf[at:])}
			p.send(p.primary, h.Append(p.layer.header[:0]), nil)
		}
		return
	}
	more := append(p.layer.header[:0], byte(wire.More))
	for len(buf) > 0 {
		n := min(len(buf), pipelineChunk)
		p.send(p.primary, more, buf[:n])
		buf = buf[n:]
	}
}

// sendCopy sends as much of a TrySend's copy as there is room for, as a Long message.
func (op *sendOp) sendCopy() (frames int) {
	p := op.peer()
	if !op.begun {
		h := wire.Header{Kind: wire.Long, Tag: op.Status.Tag, Context: op.Comm.Context, Length: len(op.Buf)}
		op.begun = p.send(p.primary, h.Append(p.layer.header[:0]), nil)
	}
	more := append(p.layer.header[:0], byte(wire.More))
	for ; op.begun && op.offset < len(op.Buf); frames++ {
		part := op.Buf[op.offset:min(op.offset+p.maxFrame-wire.MoreSize, len(op.Buf))]
		if !p.send(p.primary, more, part) {
			break
		}
		op.offset += len(part)
	}
	return frames
}

func (l *link) beginLong(e *base.Envelope) {
	p, op := l.peer, l.receiveFor(e)
	if op == nil {
		l.partial = p.layer.GetMessage(e.Length)
		l.partial.Envelope = *e
	} else {
		l.partial = p.layer.GetMessage(0)
		m := l.partial.Protocol.(*message)
		m.Envelope, m.link, m.id = *e, l, p.receiving.Add(m)
		op.Await(l.partial)
	}
	l.filled = 0
	p.partials++
}

// receiveFor takes the receive that a message matches, unless it is one without a buffer.
func (l *link) receiveFor(e *base.Envelope) *base.Recv {
	if l.comm == nil {
		return nil
	}
	n := l.comm.Posted.Find(e.Key())
	if n == nil || n.Value.Purpose != base.Receiving {
		return nil
	}
	n.Value.Dequeue()
	return n.Value
}

func (l *link) moreInBounceBuffer(offset, length int) error {
	var part []byte
	if l.rings != nil {
		part = l.rings.Bounce.Part(offset, length)
	}
	if part == nil {
		return errors.New("a part of a message in no bounce buffer that the sender holds")
	}
	err := l.more(part)
	if err == nil && l.partial == nil {
		l.rings.Bounce.Keep(offset)
	}
	return err
}

func (l *link) more(part []byte) error {
	m := l.partial
	if m == nil || len(part) > m.Length-l.filled {
		return errors.New("more of a message than was promised")
	}
	dst, op := m.Data, m.Receive
	if op != nil {
		dst = op.Buf
	}
	copy(dst[min(l.filled, len(dst)):], part)
	l.filled += len(part)
	if l.filled < m.Length {
		return nil
	}
	l.partial = nil
	l.peer.partials--
	if op != nil {
		m.Refund()
		op.Filled()
		return nil
	}
	if err := l.enter(m.Context); err != nil { // the communicator may have been made meanwhile
		return err
	}
	m.Comm, m.Source = l.comm, l.source
	m.Arrive(m.Match())
	return nil
}
