package base

import (
	"iter"
	"sync/atomic"
)

const pageSize = 64

type page[T any] [pageSize]atomic.Pointer[T]

// ByRank holds a pointer for each rank, in pages that are made on first use. Get needs no lock.
type ByRank[T any] []atomic.Pointer[page[T]]

// NewByRank returns a table for size ranks.
func NewByRank[T any](size int) ByRank[T] { return make(ByRank[T], (size+pageSize-1)/pageSize) }

// Get returns nil for a rank that has not been set.
func (t ByRank[T]) Get(rank int) *T {
	if page := t[uint(rank)/pageSize].Load(); page != nil {
		return page[uint(rank)%pageSize].Load()
	}
	return nil
}

// Set stores a rank's pointer.
func (t ByRank[T]) Set(rank int, value *T) {
	if t[rank/pageSize].Load() == nil {
		t[rank/pageSize].Store(new(page[T]))
	}
	t[rank/pageSize].Load()[rank%pageSize].Store(value)
}

// All yields the pointers that have been set.
func (t ByRank[T]) All() iter.Seq[*T] {
	return func(yield func(*T) bool) {
		for i := range t {
			for j, page := 0, t[i].Load(); page != nil && j < pageSize; j++ {
				if value := page[j].Load(); value != nil && !yield(value) {
					return
				}
			}
		}
	}
}
