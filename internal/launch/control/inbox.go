package control

import "sync"

// An Inbox holds Data until a slow destination takes it, so that receiving never waits. The
// senders' windows bound it. It is safe for concurrent use.
type Inbox struct {
	mu      sync.Mutex
	changed sync.Cond
	queue   []delivery
	closed  bool
}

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
func (in *Inbox) Add(from *Channel, d Data) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.queue = append(in.queue, delivery{from, d})
	in.changed.Signal()
}

// Close has Drain return when the inbox is empty.
func (in *Inbox) Close() {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.closed = true
	in.changed.Signal()
}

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

func (in *Inbox) take() (batch []delivery) {
	in.mu.Lock()
	defer in.mu.Unlock()
	for in.queue == nil && !in.closed {
		in.changed.Wait()
	}
	batch, in.queue = in.queue, nil
	return batch
}
