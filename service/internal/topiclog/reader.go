package topiclog

import "unsafe"

// A Reader goes through the records of a log, or of a run that was copied from one.
type Reader struct {
	Mark     // before the next
	data     unsafe.Pointer
	offset   uint64 // of the next record in data
	end      uint64 // no offset plus length reaches this
	capacity uint64
	longest  uint64
}

// ReadRun returns a Reader of records that start at a mark. They are aligned, and take a multiple of 8 bytes, which is not 0.
func ReadRun(at Mark, records []byte) Reader {
	size := uint64(len(records))
	return Reader{Mark: at, data: unsafe.Pointer(&records[0]), end: size - wordSize + 1, capacity: size, longest: size - wordSize}
}

func (r *Reader) word() uint64 { return wordAt(r.data, r.offset).Load() }

// Waiting reports whether the next record has yet to be written. It may also say so of one that has been overwritten.
func (r *Reader) Waiting() bool { return r.word() == 0 }

// Peek returns the length of the next message, unless the next record is not there.
func (r *Reader) Peek() (length uint64, found bool) {
	length = r.word() - r.Count<<32 - 1 // vast for a word that is clear, or has another count
	return length, length <= r.longest && r.offset+length < r.end
}

// Take returns the message that Peek has found, where it lies. The two are apart so that both are inlined.
func (r *Reader) Take(length uint64) []byte {
	word, span := wordAt(r.data, r.offset), Span(int(length))
	r.offset += span
	if r.offset >= r.capacity {
		r.offset -= r.capacity
	}
	r.Position += span
	r.Count++
	return messageAt(word, length)
}

// Next is both.
func (r *Reader) Next() (message []byte, found bool) {
	if length, found := r.Peek(); found {
		return r.Take(length), true
	}
	return nil, false
}

// HasNext reports whether Next would find one.
func (r *Reader) HasNext() bool {
	_, found := r.Peek()
	return found
}

// SkipRun passes the records that lie side by side in up to most bytes, or else a single one.
func (r *Reader) SkipRun(most int) {
	start, first := r.Position, r.offset
	for r.offset == first+r.Position-start {
		before := *r
		if _, found := r.Next(); !found {
			return
		}
		if r.Position-start > uint64(most) && before.Position > start {
			*r = before
			return
		}
	}
}
