package sys

import (
	"iter"
	"math/rand/v2"
)

// Overlap reports whether two slices have a byte in common.
func Overlap(a, b []byte) bool {
	return max(Address(a), Address(b)) < min(Address(a)+uintptr(len(a)), Address(b)+uintptr(len(b)))
}

// A Span is a range of addresses. It keeps no memory alive.
type Span struct{ Start, End uintptr }

// SpanOf returns where b lies.
func SpanOf(b []byte) Span { return Span{Address(b), Address(b) + uintptr(len(b))} }

// Len is in bytes.
func (s Span) Len() int { return int(s.End - s.Start) }

// Holds reports whether all of other lies in s.
func (s Span) Holds(other Span) bool { return s.Start <= other.Start && other.End <= s.End }

// Union returns the shortest span that holds both.
func (s Span) Union(other Span) Span { return Span{min(s.Start, other.Start), max(s.End, other.End)} }

// An Index finds the stretch of memory in which a buffer lies. It is a treap, so each call takes logarithmic time. The zero
// Index is empty.
type Index[T any] struct{ root *node[T] }

type node[T any] struct {
	start, end   uintptr
	below, above *node[T]
	priority     uint32 // no lower than those of its children
	value        T
}

// after returns the first node that ends past address, or nil.
func (x *Index[T]) after(address uintptr) (first *node[T]) {
	for s := x.root; s != nil; {
		if s.end > address {
			first, s = s, s.below
		} else {
			s = s.above
		}
	}
	return first
}

// Add files value under memory, which is not empty and overlaps no other.
func (x *Index[T]) Add(memory []byte, value T) { x.AddSpan(SpanOf(memory), value) }

// AddSpan is Add by address.
func (x *Index[T]) AddSpan(memory Span, value T) {
	s := &node[T]{start: memory.Start, end: memory.End, priority: rand.Uint32(), value: value}
	place := x.placeOf(s)
	s.below, s.above = (*place).split(s.start)
	*place = s
}

// Remove undoes Add, if there was one.
func (x *Index[T]) Remove(memory []byte) (value T, found bool) {
	value, _, found = x.Find(memory)
	if found {
		x.remove(x.after(Address(memory)))
	}
	return value, found
}

// RemoveSpan undoes AddSpan.
func (x *Index[T]) RemoveSpan(memory Span) { x.remove(x.after(memory.Start)) }

// FirstIn returns the value of the lowest memory that overlaps within.
func (x *Index[T]) FirstIn(within Span) (value T, found bool) {
	if s := x.after(within.Start); s != nil && s.start < within.End {
		return s.value, true
	}
	return value, false
}

func (x *Index[T]) remove(s *node[T]) { *x.placeOf(s) = s.below.join(s.above) }

// placeOf returns the link that points to s, or that should.
func (x *Index[T]) placeOf(s *node[T]) **node[T] {
	place := &x.root
	for at := *place; at != nil && at != s && at.priority >= s.priority; at = *place {
		place = &at.above
		if s.start < at.start {
			place = &at.below
		}
	}
	return place
}

// split parts a tree, which may be nil, at an address.
func (s *node[T]) split(address uintptr) (below, above *node[T]) {
	switch {
	case s == nil:
		return nil, nil
	case s.start < address:
		s.above, above = s.above.split(address)
		return s, above
	}
	below, s.below = s.below.split(address)
	return below, s
}

// join undoes split.
func (s *node[T]) join(above *node[T]) *node[T] {
	switch {
	case s == nil:
		return above
	case above == nil:
		return s
	case s.priority >= above.priority:
		s.above = s.above.join(above)
		return s
	}
	above.below = s.join(above.below)
	return above
}

// Find returns the value of the memory that holds all of buf, and where in it buf starts.
func (x *Index[T]) Find(buf []byte) (value T, offset int, found bool) {
	start := Address(buf)
	s := x.after(start)
	if s == nil || start < s.start || uintptr(len(buf)) > s.end-start {
		return value, 0, false
	}
	return s.value, int(start - s.start), true
}

// All yields every value, by address.
func (x *Index[T]) All() iter.Seq[T] {
	return func(yield func(T) bool) {
		for s := x.after(0); s != nil && yield(s.value); {
			s = x.after(s.end)
		}
	}
}
