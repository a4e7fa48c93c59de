package tcp

import (
	"cmp"

	"github.com/volley/volley/btl"
)

// maxStreams is enough to keep a socket full while the layer above handles completions and starts new streams.
const maxStreams = 8

// A stream's slices shrink from the front as they are written.
type stream struct {
	head, payload []byte
	done          btl.Completion
	storage       [prefixSize + btl.MaxHeader]byte // of envelope
}

// A streamQueue holds a link's outgoing streams. They take turns with frames: when a stream gets
// to the front, only the frames buffered by then go before it. So neither starves the other.
type streamQueue struct {
	ring                       *[maxStreams]stream // made on first use
	completed, written, pushed uint
	ahead                      int // buffered bytes that go before the next stream
}

// push reports whether there was room. buffered is how many bytes of frames are waiting.
func (q *streamQueue) push(header, payload []byte, done btl.Completion, buffered int) bool {
	if q.pushed-q.completed == maxStreams {
		return false
	}
	if q.ring == nil {
		q.ring = new([maxStreams]stream)
	}
	if q.written == q.pushed {
		q.ahead = buffered
	}
	s := &q.ring[q.pushed%maxStreams]
	s.head = append(newPrefix(streamKind, len(header), len(payload)).append(s.storage[:0]), header...)
	s.payload, s.done = payload, done
	q.pushed++
	return true
}

// next returns the first stream that is not all written, or nil.
func (q *streamQueue) next() *stream {
	if q.written == q.pushed {
		return nil
	}
	return &q.ring[q.written%maxStreams]
}

// advance accounts for a write of so many bytes of frames and n of the next stream, after which
// buffered bytes of frames are waiting. It reports whether that finished the stream.
func (q *streamQueue) advance(frames, n, buffered int) bool {
	s := q.next()
	ofHead := min(n, len(s.head))
	s.head, s.payload = s.head[ofHead:], s.payload[n-ofHead:]
	if len(s.payload) > 0 {
		q.ahead -= frames
		return false
	}
	q.written++
	q.ahead = buffered
	return true
}

func (q *streamQueue) completeWritten() { q.complete(q.written, nil) }

// failRest completes what will never be written, because the link has ended with err.
func (q *streamQueue) failRest(err error) {
	q.completeWritten()
	q.written = q.pushed
	q.complete(q.pushed, cmp.Or(err, errPeerLeft))
}

func (q *streamQueue) complete(upTo uint, err error) {
	for ; q.completed != upTo; q.completed++ {
		s := &q.ring[q.completed%maxStreams]
		done := s.done
		s.payload, s.done = nil, nil
		done.Complete(err)
	}
}
