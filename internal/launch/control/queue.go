package control

import (
	"iter"
	"sync"
)

// A Queue passes items to one goroutine in batches, and never makes a producer wait. It is safe for concurrent use.
type Queue[T any] struct {
	mu      sync.Mutex
	changed sync.Cond
	items   []T
	busy    bool // the consumer has a batch
	closed  bool
}

// NewQueue returns an empty queue.
func NewQueue[T any]() *Queue[T] {
	q := &Queue[T]{}
	q.changed.L = &q.mu
	return q
}

// Put adds an item, unless the queue is closed.
func (q *Queue[T]) Put(item T) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if !q.closed {
		q.items = append(q.items, item)
		q.changed.Signal()
	}
}

// Batches yields the items in order, until the queue is closed and empty.
func (q *Queue[T]) Batches() iter.Seq[[]T] {
	return func(yield func([]T) bool) {
		for batch := q.take(); batch != nil && yield(batch); {
			batch = q.take()
		}
	}
}

func (q *Queue[T]) take() (batch []T) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.busy = false
	for q.items == nil && !q.closed {
		q.changed.Wait()
	}
	batch, q.items, q.busy = q.items, nil, true
	return batch
}

func (q *Queue[T]) idle() bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.closed || q.items == nil && !q.busy
}

// Close reports whether the queue was still open.
func (q *Queue[T]) Close() (wasOpen bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	wasOpen, q.closed = !q.closed, true
	q.changed.Signal()
	return wasOpen
}
