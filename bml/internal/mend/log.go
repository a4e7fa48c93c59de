package mend

import (
	"encoding/binary"

	"github.com/volley/volley/internal/core"
)

const (
	// chunkSize holds the longest frame.
	chunkSize = 65 << 10
	// mostChunks bounds what a link keeps. It fills a network of 100 Gbit/s with a round trip of 500 µs.
	mostChunks = 128
	// mostSpare bounds what a pool keeps after a burst.
	mostSpare = 64
	// firstSize holds what a link that is mostly quiet has outstanding, so that such a link takes no chunk.
	firstSize = 1 << 10
)

// A Pool holds the chunks that no link is using, with the one most likely to be cached on top.
type Pool [][]byte

func (p *Pool) get() (chunk []byte) {
	last := len(*p) - 1
	if last < 0 {
		return make([]byte, 0, chunkSize)
	}
	chunk, *p = (*p)[last], (*p)[:last]
	return chunk
}

func (p *Pool) put(chunk []byte) {
	if cap(chunk) == chunkSize && len(*p) < mostSpare {
		*p = append(*p, chunk[:0])
	}
}

// A log holds the frames that the peer has not acknowledged, as they travel. None spans two chunks.
type log struct {
	pool *Pool
	full core.Queue[[]byte]
	tail []byte

	// These are positions, as in count.bytes: start is that of the oldest chunk, and sent is where the carrier is.
	start, acked, sent, end uint32

	first [firstSize]byte
}

func (g *log) unsent() int { return int(g.end - g.sent) }

// fits reports whether n more bytes would be in the same chunk as the last.
func (g *log) fits(n int) bool { return len(g.tail)+n <= chunkSize }

func (g *log) hasRoom(n int) bool { return g.fits(n) || g.full.Len()+1 < mostChunks }

// add needs hasRoom.
func (g *log) add(header, payload []byte) {
	length := len(header) + len(payload)
	n := lengthSize + length
	if len(g.tail)+n > cap(g.tail) {
		g.grow(n)
	}
	entry := g.tail[len(g.tail) : len(g.tail)+n]
	g.tail = g.tail[:len(g.tail)+n]
	binary.LittleEndian.PutUint32(entry, uint32(length))
	copy(entry[lengthSize+copy(entry[lengthSize:], header):], payload)
	g.end += uint32(n)
}

func (g *log) grow(n int) {
	switch {
	case g.tail == nil && n <= firstSize:
		g.tail = g.first[:0]
	case g.fits(n):
		g.tail = append(g.pool.get(), g.tail...)
	default:
		g.full.Push(g.tail)
		g.tail = g.pool.get()
	}
}

// next returns the first frames that are unsent, as many as one chunk has and as fit in limit bytes, or else one of up to longest.
func (g *log) next(limit, longest int) []byte {
	chunk, back := g.tail, g.unsent()
	for i := g.full.Len(); back > len(chunk); chunk = *g.full.At(i) {
		back -= len(chunk)
		i--
	}
	frames := chunk[len(chunk)-back:]
	if len(frames) <= limit {
		return frames
	}
	frame, rest := cutFrame(frames)
	n := lengthSize + len(frame)
	for frame, rest = cutFrame(rest); frame != nil && n+lengthSize+len(frame) <= limit; frame, rest = cutFrame(rest) {
		n += lengthSize + len(frame)
	}
	return frames[:min(n, longest)] // n is longer only if the peer has asked for the middle of a frame
}

// holds reports whether the peer can have got to a position.
func (g *log) holds(position uint32) bool { return position-g.acked <= g.sent-g.acked }

// release drops what comes before a position that the log holds.
func (g *log) release(position uint32) {
	g.acked = position
	for g.full.Len() > 0 && int(g.acked-g.start) >= len(*g.full.At(0)) {
		chunk := g.full.Pop()
		g.start += uint32(len(chunk))
		g.pool.put(chunk)
	}
	if g.acked == g.end {
		g.pool.put(g.tail)
		g.start, g.tail = g.end, nil
	}
}
