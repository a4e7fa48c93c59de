package sys

import (
	"iter"
	"slices"
	"sort"
)

// Overlap reports whether two slices have a byte in common.
func Overlap(a, b []byte) bool {
	return max(Address(a), Address(b)) < min(Address(a)+uintptr(len(a)), Address(b)+uintptr(len(b)))
}

// An Index finds the stretch of memory in which a buffer lies. The zero Index is empty.
type Index[T any] struct{ spans []span[T] } // by address

type span[T any] struct {
	start, end uintptr
	value      T
}

// after returns the position of the first span that ends past address.
func (x *Index[T]) after(address uintptr) int {
	return sort.Search(len(x.spans), func(i int) bool { return x.spans[i].end > address })
}

// Add files value under memory, which is not empty and overlaps no other.
func (x *Index[T]) Add(memory []byte, value T) {
	start := Address(memory)
	x.spans = slices.Insert(x.spans, x.after(start), span[T]{start, start + uintptr(len(memory)), value})
}

// Remove undoes Add, if there was one.
func (x *Index[T]) Remove(memory []byte) (value T, found bool) {
	value, _, found = x.Find(memory)
	if found {
		i := x.after(Address(memory))
		x.spans = slices.Delete(x.spans, i, i+1)
	}
	return value, found
}

// Find returns the value of the memory that holds all of buf, and where in it buf starts.
func (x *Index[T]) Find(buf []byte) (value T, offset int, found bool) {
	start := Address(buf)
	i := x.after(start)
	if i == len(x.spans) || start < x.spans[i].start || uintptr(len(buf)) > x.spans[i].end-start {
		return value, 0, false
	}
	return x.spans[i].value, int(start - x.spans[i].start), true
}

// All yields every value.
func (x *Index[T]) All() iter.Seq[T] {
	return func(yield func(T) bool) {
		for i := 0; i < len(x.spans) && yield(x.spans[i].value); i++ {
			continue
		}
	}
}
