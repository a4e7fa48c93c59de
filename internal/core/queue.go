package core

// A Queue is first in, first out, and stops allocating once it has reached its working size. The zero Queue is empty.
type Queue[T any] struct {
	items        []T // its length is a power of two
	first, count int
}

// Len returns the number of items.
func (q *Queue[T]) Len() int { return q.count }

// At returns the item that has i others before it. The pointer is good until the next Push.
func (q *Queue[T]) At(i int) *T { return &q.items[(q.first+i)&(len(q.items)-1)] }

// Push adds an item at the back.
func (q *Queue[T]) Push(item T) {
	if q.count == len(q.items) {
		items := make([]T, max(4, 2*q.count))
		copy(items[copy(items, q.items[q.first:]):], q.items[:q.first])
		q.items, q.first = items, 0
	}
	*q.At(q.count) = item
	q.count++
}

// Pop removes the item at the front, which must exist.
func (q *Queue[T]) Pop() (item T) {
	front := q.At(0)
	item, *front = *front, item
	q.first = (q.first + 1) & (len(q.items) - 1)
	q.count--
	return item
}
