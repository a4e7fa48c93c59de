package control

import "sync"

// A queue passes items to one goroutine in batches, and never makes a producer wait.
type queue[T any] struct {
	mu      sync.Mutex
	changed sync.Cond
	items   []T
	busy    bool // the consumer has a batch
	shut    bool
}

func (q *queue[T]) put(item T) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if !q.shut {
		q.items = append(q.items, item)
		q.changed.Broadcast()
	}
}

// take returns nil once the queue is shut and empty.
func (q *queue[T]) take() (batch []T) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.busy = false
	for q.items == nil && !q.shut {
		q.changed.Wait()
	}
	batch, q.items, q.busy = q.items, nil, true
	return batch
}

// shutDown reports whether the queue was still open.
func (q *queue[T]) shutDown() (wasOpen bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	wasOpen, q.shut = !q.shut, true
	q.changed.Broadcast()
	return wasOpen
}

// An Inbox holds Data until a slow destination takes it, so that receiving never waits. The
// senders' windows bound it. It is safe for concurrent use.
type Inbox struct{ queue[delivery] }

type delivery struct {
	from *Channel
	data Data
}

// NewInbox returns an empty inbox.
func NewInbox() *Inbox {
	in := &Inbox{}
	in.changed.L = &in.mu
	return in
}

// Add queues data. from gets the credit for it, and may be nil.
func (in *Inbox) Add(from *Channel, d Data) { in.put(delivery{from, d}) }

// Close has Drain return when the inbox is empty.
func (in *Inbox) Close() { in.shutDown() }

// Drain passes on each Data in order. If deliver returns true, the sender may send as much again.
func (in *Inbox) Drain(deliver func(Data) (credit bool)) {
	for batch := in.take(); batch != nil; batch = in.take() {
		for _, next := range batch {
			if deliver(next.data) && next.from != nil {
				next.from.Send(Credit{next.data.Stream, len(next.data.Bytes)})
			}
		}
	}
}
