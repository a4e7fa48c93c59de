package ring

import "sync/atomic"

// A Reader is the reading end.
type Reader struct {
	memory
	position  uint64
	next      uint64 // after the record that Peek returned
	published uint64 // what tail holds
}

// NewReader reads what a Writer made with the same arguments writes.
func NewReader(data []byte, tail *atomic.Uint64, position uint64) Reader {
	return Reader{newMemory(data, tail), position, position, position}
}

// Ready reports whether Peek has anything to look at.
func (r *Reader) Ready() bool { return r.word(r.position).Load()>>32 == stamp(r.position) }

// PeekLine is the quick form of Peek. It returns nil unless the next record is of this kind, and takes
// one line.
func (r *Reader) PeekLine(kind Kind) []byte {
	word := r.word(r.position)
	length := word.Load() - wordOf(r.position, kind, 0)
	if length > LineRoom {
		return nil
	}
	r.next = r.position + lineSize
	return restOfLine(word)[:length]
}

// PeekKind is Peek for a caller that wants one kind of record, and leaves errors to another. It returns nil for any other.
func (r *Reader) PeekKind(kind Kind) []byte {
	if found, record, _ := r.Peek(); found == kind {
		return record
	}
	return nil
}

// Peek returns the next record, which stays good until Release. Its kind is zero if there is none.
func (r *Reader) Peek() (Kind, []byte, error) {
	for {
		word := r.word(r.position).Load()
		if word>>32 != stamp(r.position) {
			return 0, nil, nil
		}
		kind, length, offset := Kind(word>>lengthBits), int(word&(1<<lengthBits-1)), r.position&r.mask
		end := offset + span(length)
		if end > r.mask+1 || length > MaxRecord(len(r.data)) || kind == pad && end != r.mask+1 {
			return 0, nil, ErrCorrupt
		}
		r.next = r.position + span(length)
		if kind != pad {
			return kind, r.data[offset+wordSize:][:length:length], nil
		}
		r.position = r.next
	}
}

// Release drops the record that Peek returned. Space goes back to the writer in batches; Release
// reports whether it just did, in which case it has ended with a full fence.
func (r *Reader) Release() (returned bool) {
	r.position = r.next
	if r.position-r.published <= r.mask/4 {
		return false
	}
	r.published = r.position
	r.tail.Swap(r.position)
	return true
}
