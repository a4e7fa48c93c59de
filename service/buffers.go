package service

import (
	"math/bits"
	"slices"
	"sync"

	"github.com/volley/volley/internal/core"
)

// Nothing that the peer asks for is allocated with the lock held, unless it is as short as a chunk.
const chunkSize = 16 << 10

var spareChunks = sync.Pool{New: func() any { return new([chunkSize]byte) }}

// A byteQueue takes memory a chunk at a time, and has none while it is empty.
type byteQueue struct {
	chunks      core.Queue[*[chunkSize]byte]
	start, size int
}

func (q *byteQueue) write(b []byte) {
	for len(b) > 0 {
		end := q.start + q.size
		if end == q.chunks.Len()*chunkSize {
			q.chunks.Push(spareChunks.Get().(*[chunkSize]byte))
		}
		n := copy((*q.chunks.At(end / chunkSize))[end%chunkSize:], b)
		q.size, b = q.size+n, b[n:]
	}
}

func (q *byteQueue) read(b []byte) (total int) {
	for q.size > 0 && total < len(b) {
		n := copy(b[total:], q.front())
		q.discard(n)
		total += n
	}
	return total
}

// front returns the first bytes, of which there are some.
func (q *byteQueue) front() []byte {
	return (*q.chunks.At(0))[q.start:min(q.start+q.size, chunkSize)]
}

func (q *byteQueue) discard(n int) {
	q.start, q.size = q.start+n, q.size-n
	for q.start >= chunkSize || q.size == 0 && q.chunks.Len() > 0 {
		spareChunks.Put(q.chunks.Pop())
		q.start = max(q.start-chunkSize, 0)
	}
	if q.size == 0 {
		q.start = 0
	}
}

// An arrival is a request or an answer that comes in pieces.
type arrival struct {
	bytes   []byte
	spilled *byteQueue // has the pieces if bytes has no room for them all
}

// expect has length bytes appended to buf.
func (a *arrival) expect(buf []byte, length int) {
	a.bytes, a.spilled = buf, nil
	if length > cap(buf)-len(buf) && len(buf)+length > chunkSize {
		a.spilled = new(byteQueue)
	}
}

func (a *arrival) add(piece []byte) {
	if a.spilled == nil {
		a.bytes = append(a.bytes, piece...)
	} else {
		a.spilled.write(piece)
	}
}

func (a *arrival) len() int {
	if a.spilled == nil {
		return len(a.bytes)
	}
	return len(a.bytes) + a.spilled.size
}

// assemble needs no lock, and is called when all is there.
func (a *arrival) assemble() []byte {
	if q := a.spilled; q != nil {
		before, size := len(a.bytes), q.size
		a.bytes, a.spilled = slices.Grow(a.bytes, size)[:before+size], nil
		q.read(a.bytes[before:])
	}
	return a.bytes
}

// A buffer is for a request or a reply that is not short. Its capacity is a power of two.
type buffer struct{ bytes []byte }

var spareBuffers [32]sync.Pool // by that power

func classOf(length int) int { return bits.Len(uint(length - 1)) }

// spareBuffer returns one with room for length bytes, or nil. It never allocates.
func spareBuffer(length int) *buffer {
	b, _ := spareBuffers[classOf(length)].Get().(*buffer)
	return b
}

func newBuffer(length int) *buffer { return &buffer{make([]byte, 0, 1<<classOf(length))} }

// room and release take nil for none.
func (b *buffer) room() []byte {
	if b == nil {
		return nil
	}
	return b.bytes
}

func (b *buffer) release() {
	if b != nil {
		spareBuffers[classOf(cap(b.bytes))].Put(b)
	}
}
