package ob1

import (
	"errors"

	"github.com/volley/volley/btl/ring"
	"github.com/volley/volley/internal/sys/cacheline"
	"github.com/volley/volley/internal/sys/race"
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
	chosen := t.start(len(buf), p.Sends.Len() == 0)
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

// pipeline follows canPipeline, so the ring takes every frame.
func (p *peer) pipeline(context uint64, tag int, buf []byte) {
	rings, header := p.out, p.layer.header[:0]
	p.Spend(len(buf))
	race.Send(p.Name)
	h := wire.Header{Kind: wire.Long, Tag: tag, Context: context, Length: len(buf)}
	rings.Out.Append(ring.Frame, h.Append(header), nil)
	rings.Notify() // which is only an early start, without the fence
	bounce, offset, bounces := rings.Bounce.Give(len(buf))
	for at := 0; at < len(buf); at += pipelineChunk {
		part := buf[at:min(at+pipelineChunk, len(buf))]
		last := at+len(part) == len(buf)
		h = wire.Header{Kind: wire.More}
		if bounces {
			h, part = wire.Header{Kind: wire.Bounce, Offset: offset + at, Length: cacheline.Copy(bounce[at:], part)}, nil
		}
		if last {
			rings.Out.Write(ring.Frame, h.Append(header), part)
		} else {
			rings.Out.Append(ring.Frame, h.Append(header), part)
		}
	}
	rings.Notify()
}

// sendCopy sends as much of a TrySend's copy as there is room for, as a Long message.
func (op *sendOp) sendCopy() (frames int) {
	p := op.peer()
	if !op.opened {
		h := wire.Header{Kind: wire.Long, Tag: op.Status.Tag, Context: op.Comm.Context, Length: len(op.Buf)}
		op.opened = p.send(p.primary, h.Append(p.layer.header[:0]), nil)
	}
	more := append(p.layer.header[:0], byte(wire.More))
	for ; op.opened && op.offset < len(op.Buf); frames++ {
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
	cacheline.Copy(dst[min(l.filled, len(dst)):], part)
	l.filled += len(part)
	if l.filled < m.Length {
		return nil
	}
	l.partial = nil
	l.peer.partials--
	if op != nil {
		m.Refund()
		op.Filled()
		l.noteCompletion()
		return nil
	}
	if err := l.enter(m.Context); err != nil { // the communicator may have been made meanwhile
		return err
	}
	m.Comm, m.Source = l.comm, l.source
	m.Arrive(m.Match())
	return nil
}
