package agree

import (
	"encoding/binary"
	"errors"
	"slices"
)

// A Value is what members contribute and decide. Its lists are sorted, and never changed in place.
type Value struct {
	Flags   uint64 // ANDed
	Timeout uint64 // the shortest by which any member judges others, in nanoseconds
	Gone    []int  // the members that any member knows to be gone, including all that did not contribute
	Closed  []int  // those of Gone that any member knows to have left without failing
	Acked   []int  // the failures that every member has acknowledged

	allAcked bool // no value has been merged yet, so Acked stands for all members
}

// Failed returns the members that are gone and not known to have closed.
func (v Value) Failed() []int { return without(v.Gone, v.Closed) }

// Unacknowledged returns the failures that some member had not acknowledged.
func (v Value) Unacknowledged() []int { return without(v.Failed(), v.Acked) }

func (v *Value) merge(w Value) {
	v.Flags, v.Timeout = v.Flags&w.Flags, min(v.Timeout, w.Timeout)
	v.Gone, v.Closed = union(v.Gone, w.Gone), union(v.Closed, w.Closed)
	if v.allAcked {
		v.Acked, v.allAcked = w.Acked, false
	} else {
		v.Acked = without(v.Acked, without(v.Acked, w.Acked))
	}
}

func (v *Value) lose(member int, closed bool) {
	v.Gone = union(v.Gone, []int{member})
	if closed {
		v.Closed = union(v.Closed, []int{member})
	}
}

func union(x, y []int) []int {
	both := slices.Concat(x, y)
	slices.Sort(both)
	return slices.Compact(both)
}

func without(x, y []int) []int {
	return slices.DeleteFunc(slices.Clone(x), func(member int) bool {
		_, found := slices.BinarySearch(y, member)
		return found
	})
}

// Append encodes m as unsigned varints: the step, the root, the flags, the timeout, and then each list as its length
// and its members.
func (m Message) Append(b []byte) []byte {
	for _, number := range [...]uint64{uint64(m.Step), uint64(m.Root), m.Value.Flags, m.Value.Timeout} {
		b = binary.AppendUvarint(b, number)
	}
	for _, list := range [...][]int{m.Value.Gone, m.Value.Closed, m.Value.Acked} {
		b = binary.AppendUvarint(b, uint64(len(list)))
		for _, member := range list {
			b = binary.AppendUvarint(b, uint64(member))
		}
	}
	return b
}

var errDamaged = errors.New("a damaged message of an agreement")

// Parse reads a message among size members.
func Parse(b []byte, size int) (m Message, err error) {
	next := func(least, most uint64) uint64 {
		number, length := binary.Uvarint(b)
		if length <= 0 || number < least || number > most {
			err = errDamaged
			return 0
		}
		b = b[length:]
		return number
	}
	m.Step, m.Root, m.Value.Flags = Step(next(uint64(Ask), uint64(Decide))), int(next(0, uint64(size))), next(0, ^uint64(0))
	m.Value.Timeout = next(0, ^uint64(0))
	for _, list := range [...]*[]int{&m.Value.Gone, &m.Value.Closed, &m.Value.Acked} {
		for count, least := next(0, uint64(size)), uint64(0); count > 0 && err == nil; count-- {
			member := next(least, uint64(size-1))
			*list, least = append(*list, int(member)), member+1
		}
	}
	if err != nil || len(b) > 0 {
		return Message{}, errDamaged
	}
	return m, nil
}
