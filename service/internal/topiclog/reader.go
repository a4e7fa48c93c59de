package topiclog

import "unsafe"

// A Reader goes through the records of a log, or of a run that was copied from one.
type Reader struct {
	Mark     // before the next
	data     unsafe.Pointer
	size     uint64 // of that
	offset   uint64 // of that in data
	capacity uint64
	longest  uint64
}

// ReadRun returns a Reader of records that start at a mark. They are aligned, and take a multiple of 8 bytes, which is not 0.
func ReadRun(at Mark, records []byte) Reader {
	size := uint64(len(records))
	return Reader{Mark: at, data: unsafe.Pointer(&records[0]), size: size, capacity: size, longest: size - wordSize}
}

func (r *Reader) word() uint64 { return wordAt(r.data, r.offset).Load() }

// Waiting reports whether the next record has yet to be written. It may also say so of one that has been overwritten.
func (r *Reader) Waiting() bool { return r.word() == 0 }

// Next returns the next message where it lies, unless the next record is not there.
func (r *Reader) Next() (message []byte, found bool) {
	word := wordAt(r.data, r.offset)
	length := word.Load() - r.Count<<32 - 1 // vast for a word that is clear, or has another count
	span := (length + 2*wordSize - 1) &^ (wordSize - 1)
	next := r.offset + span
	if length > r.longest || next > r.size {
		return nil, false
	}
	if next >= r.capacity {
		next -= r.capacity
	}
	r.offset, r.Position, r.Count = next, r.Position+span, r.Count+1
	return messageAt(word, length), true
}

// HasNext reports whether Next would find one.
func (r *Reader) HasNext() bool {
	ahead := *r
	_, found := ahead.Next()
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
