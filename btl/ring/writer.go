package ring

import (
	"sync/atomic"
	"unsafe"

	"github.com/volley/volley/internal/sys/cacheline"
)

// A Writer is the writing end.
type Writer struct {
	memory
	fence cacheline.Fence
	head  uint64
	limit uint64 // tail, as last read, plus the size
	owned uint64 // lines before this position have been prefetched

	populate func(data []byte) // until it has been called, limit is the end of the first page
}

// NewWriter writes to data, which is zeroed and aligned to a cache line, starting at position.
// tail holds the same position.
func NewWriter(data []byte, tail *atomic.Uint64, position uint64) Writer {
	return Writer{memory: newMemory(data, tail), head: position, owned: position, limit: position + uint64(len(data))}
}

// PopulateLater has populate called once, before the first write past the first page. It is for a new Writer whose memory has
// no pages yet. A ring that carries little then takes one, and any other is spared a fault for each.
func (w *Writer) PopulateLater(populate func(data []byte)) {
	const pageSize = 4096
	w.populate, w.limit = populate, min(w.limit, w.head+pageSize-lineSize) // a write looks at the line after it
}

// The writer asks early for ownership of the lines that a record like the last would take, within
// these bounds. Otherwise the fence that follows each record waits for them to leave the reader's core.
// It asks for a few more than it needs, so as to ask seldom.
const leastPrefetch, mostPrefetch, extraPrefetch = 8 * lineSize, 65 * lineSize, 8 * lineSize

// Write publishes a and b, together at most MaxRecord bytes, as one record. It ends with a full
// fence. If there is no room it does nothing and returns false.
func (w *Writer) Write(kind Kind, a, b []byte) bool {
	if !w.Append(kind, a, b) {
		return false
	}
	w.fence.Pass()
	need := span(len(a) + len(b))
	if need > mostPrefetch { // CopyLong is quicker without
		need = 0
	}
	w.prefetch(max(need, leastPrefetch))
	return true
}

// Append is Write without the fence, which waits for all of the record to leave this core. It is for a record that a Write follows.
func (w *Writer) Append(kind Kind, a, b []byte) bool {
	length := len(a) + len(b)
	need, toEnd := span(length), w.mask+1-w.head&w.mask
	var padding uint64
	if need > toEnd {
		padding = toEnd
	}
	if !w.hasRoom(padding + need) {
		return false
	}
	if padding != 0 {
		cacheline.Publish(w.word(w.head), wordOf(w.head, pad, int(padding-wordSize)))
		w.head += padding
	}

	position, next := w.head, w.head+need
	if following := w.word(next); following.Load()>>32 == stamp(next) {
		following.Swap(0) // old payload that happens to look like the next record
	}
	body := w.data[position&w.mask+wordSize:][:length]
	if first := LineRoom - len(a); length > LineRoom && first >= 0 {
		// The reader is polling the first line, and would take it back while the others are written.
		if need > mostPrefetch {
			cacheline.CopyLong(body[LineRoom:], b[first:])
		} else {
			copy(body[LineRoom:], b[first:])
		}
		b = b[:first]
	}
	copy(body[copy(body, a):], b)
	cacheline.Publish(w.word(position), wordOf(position, kind, length))
	w.head = next
	return true
}

func (w *Writer) hasRoom(need uint64) bool {
	if w.limit-w.head < need {
		w.findRoom()
	}
	return w.limit-w.head >= need
}

func (w *Writer) findRoom() {
	if w.populate != nil {
		w.populate(w.data)
		w.populate = nil
	}
	w.limit = w.tail.Load() + w.mask + 1
}

// Takes reports whether so many calls of Write will succeed, if no record is longer than length.
func (w *Writer) Takes(records, length int) bool {
	return length <= MaxRecord(len(w.data)) && w.hasRoom(uint64(records+1)*span(length)) // one for a pad
}

// Prepare asks, without waiting, for the line that the next record starts on. The reader is polling that, so it takes as long to get
// as the record will to arrive. Unlike the other methods it may be called at any time: it only gives a hint.
//
//go:norace
func (w *Writer) Prepare() { cacheline.PrefetchLine(uintptr(w.base) + uintptr(w.head&w.mask)) }

// NextLine starts the quick form of Write, for a record that takes one line. Unless it returns nil,
// the caller fills in the record, and calls PublishLine and then FinishLine.
func (w *Writer) NextLine() *[LineRoom]byte {
	if w.limit-w.head < lineSize || w.word(w.head+lineSize).Load()>>32 == stamp(w.head+lineSize) {
		return nil
	}
	return restOfLine(w.word(w.head))
}

// PublishLine lets the reader have the record.
func (w *Writer) PublishLine(kind Kind, length int) {
	cacheline.Publish(w.word(w.head), wordOf(w.head, kind, length))
	w.head += lineSize
	w.fence.Pass()
}

// FinishLine prepares for the next.
func (w *Writer) FinishLine() {
	if int64(w.owned-w.head) <= leastPrefetch {
		w.prefetch(leastPrefetch)
	}
}

// prefetch leaves out the line at head, which the reader is about to poll.
func (w *Writer) prefetch(ahead uint64) {
	from := uint64(max(int64(w.owned-w.head), lineSize))
	if to := min(lineSize+ahead+extraPrefetch, (w.limit-w.head)&^(lineSize-1)); from <= ahead && from < to {
		cacheline.PrefetchForWrite(w.base, w.mask, w.head+from, w.head+to)
		w.owned = w.head + to
	}
}

// Prefetch asks, without waiting, for ownership of the line that holds a word.
func Prefetch(word *atomic.Uint64) { cacheline.PrefetchLine(uintptr(unsafe.Pointer(word))) }
