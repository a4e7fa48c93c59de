package topiclog

import (
	"math"
	"unsafe"

	"github.com/volley/volley/internal/sys/cacheline"
)

// A Writer appends to a log. For each message it calls Claim unless that Fits, and then Place and Commit.
type Writer struct {
	Mark     // after the last record
	data     unsafe.Pointer
	header   *header
	offset   uint64 // of the next record in data
	capacity uint64
	claimed  uint64
	limit    uint64 // of the last claim
	owned    uint64 // lines before this position have been prefetched
}

// Use has a new writer start in a new log.
func (w *Writer) Use(l *Log) {
	w.data, w.header, w.capacity = unsafe.Pointer(&l.data[0]), l.header, l.Capacity
}

// Move has it go on in a clone of its log, which was begun when it had reached a position, less than a lap ago.
func (w *Writer) Move(old, clone *Log, since uint64) {
	copy(clone.memory[:headerSize], old.memory)
	from, to := since%w.capacity, w.offset+wordSize
	if from > w.offset {
		copy(clone.data[from:], old.data[from:])
		from = 0
	}
	copy(clone.data[from:to], old.data[from:])
	w.Use(clone)
}

// Needs returns the position that must be claimed for a message.
func (w *Writer) Needs(length int) uint64 { return w.Position + Span(length) + wordSize }

// Fits reports whether that is claimed already.
func (w *Writer) Fits(length int) bool { return w.Needs(length) <= w.claimed }

// mostAhead is how far the writer claims beyond its need, so that the readers' copies of that word are seldom stale.
const mostAhead = 16 << 10

// Claim takes at least what a message needs, and nothing beyond limit, which is no less.
func (w *Writer) Claim(length int, limit uint64) {
	w.claimed = min(w.Needs(length)+min(w.capacity/16, mostAhead), limit)
	w.limit = limit
	cacheline.Publish(&w.header.count, w.Count)
	w.header.claimed.Swap(w.claimed)
	w.header.claimed.Load() // on arm64 a plain store can pass an atomic store, but no atomic load
}

// Place returns where a message goes, which is no longer than Longest. It has what an earlier one left there.
func (w *Writer) Place(length int) []byte { return messageAt(wordAt(w.data, w.offset), uint64(length)) }

// Commit lets readers have the message.
func (w *Writer) Commit(length int) {
	data, at, span := w.data, w.Mark, Span(length)
	next := w.offset + span
	if next >= w.capacity {
		next -= w.capacity
	}
	cacheline.Publish(wordAt(data, next), 0)
	cacheline.Publish(wordAt(data, w.offset), at.Count<<32|uint64(length+1))
	cacheline.Publish(&w.header.newest, at.Position)
	w.offset, w.Position, w.Count = next, at.Position+span, at.Count+1
	if w.owned < at.Position+span+prefetchAhead {
		w.prefetch(span)
	}
}

// The writer asks early for ownership of the lines that are to come. Otherwise each fence waits for them to leave the readers' cores.
const (
	prefetchAhead = 16 * cacheline.Size
	prefetchStep  = 8 * cacheline.Size
	// LongCopy is the length from which cacheline.CopyLong is quicker than that.
	LongCopy = 4 << 10
)

func (w *Writer) prefetch(span uint64) {
	if span > LongCopy {
		return
	}
	from := max(w.owned, w.Position+cacheline.Size) - w.Position // readers are about to poll the first line
	to := max(prefetchAhead, span) + prefetchStep
	if to <= w.limit-w.Position { // else a reader has yet to have those lines
		cacheline.PrefetchForWrite(w.data, math.MaxUint64, (w.offset+from)&^(cacheline.Size-1), (w.offset+to)&^(cacheline.Size-1))
	}
	w.owned = w.Position + to
}
