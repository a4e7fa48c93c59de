//go:build verbs && linux && cgo

package verbs

import (
	"time"

	"github.com/volley/volley/btl"
	"github.com/volley/volley/btl/verbs/internal/plan"
	"github.com/volley/volley/btl/verbs/internal/wire"
	"github.com/volley/volley/internal/core"
	"github.com/volley/volley/internal/sys"
)

// maxStreams is how many a link takes before the first completes.
const maxStreams = 8

// outgoing is the sending half of a link's streams, which go in order. One whose buffer is registered is offered to the peer to read.
// Any other is copied through send buffers, while the device sends the earlier ones and the peer copies them out.
type outgoing struct {
	streams core.Queue[stream]
	offered int // how many streams, from the front, the peer has yet to read
	next    registration
}

type stream struct {
	header  wire.Header
	payload []byte
	done    btl.Completion
	decided bool
	region  *region // nil if it is copied
	sent    int     // bytes of a copied one
}

func (l *link) Stream(header, payload []byte, done btl.Completion) bool {
	if l.state != open || l.out.streams.Len() == maxStreams {
		return false
	}
	s := stream{payload: payload, done: done}
	s.header.Set(header)
	l.out.streams.Push(s)
	l.poller.schedule(l)
	return true
}

// sendStreams reports whether it has sent them all.
func (l *link) sendStreams() bool {
	for o := &l.out; o.offered < o.streams.Len(); {
		s := o.streams.At(o.offered)
		if !s.decided {
			s.region, s.decided = l.acquire(&o.next, s.payload, true)
		}
		switch {
		case l.state > leaving || !s.decided:
			return false
		case s.region != nil && l.offer(s):
			o.offered++
		case s.region == nil && o.offered == 0 && l.sendCopies(s): // the peer cannot put copies aside while it reads
			o.streams.Pop().done.Complete(nil)
		default:
			return false
		}
	}
	return true
}

func (l *link) offer(s *stream) bool {
	if !l.canSend(wire.MaxHeadSize) {
		return false
	}
	head := wire.Head{Length: len(s.payload), Address: uint64(sys.Address(s.payload)), Key: s.region.RemoteKey, Header: s.header}
	encoded := head.Append(make([]byte, 0, wire.MaxHeadSize))
	copy(l.stageSend(wire.Offered, len(encoded)), encoded)
	l.device.post() // the peer reads it while the next is registered
	return true
}

// sendCopies sends as much of s as there is room for, and reports whether that was all.
func (l *link) sendCopies(s *stream) bool {
	if !l.canSend(plan.BufferSize) {
		return false
	}
	d, before, start := l.device, s.sent, time.Now()
	for s.sent < len(s.payload) && l.state <= leaving && l.canSend(plan.BufferSize) {
		kind, encoded := wire.More, make([]byte, 0, wire.MaxHeadSize)
		if s.sent == 0 {
			head := wire.Head{Length: len(s.payload), Header: s.header}
			kind, encoded = wire.Copied, head.Append(encoded)
		}
		rest := s.payload[s.sent:]
		room := l.stageSend(kind, len(encoded)+min(len(rest), plan.Eager, plan.BufferSize-len(encoded)))
		s.sent += copy(room[copy(room, encoded):], rest)
		if kind == wire.Copied || d.gathered >= postAfter {
			d.post()
		}
	}
	d.copied += s.sent - before
	d.costs.NoteCopy(s.sent-before, time.Since(start))
	return s.sent == len(s.payload)
}

// offersRead completes the oldest streams, which the peer has read.
func (l *link) offersRead(count int) error {
	if count > l.out.offered {
		return wire.ErrCorrupt
	}
	for range count {
		l.out.offered--
		l.completeStream(nil)
	}
	return nil
}

func (l *link) completeStream(err error) {
	s := l.out.streams.Pop()
	if s.region != nil {
		s.region.Release()
	}
	s.done.Complete(err)
}

func (l *link) failStreams(err error) {
	l.out.next.discard()
	for l.out.offered = 0; l.out.streams.Len() > 0; {
		l.completeStream(err)
	}
}
