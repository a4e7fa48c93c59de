package control

import (
	"fmt"
	"sync"
)

// Window returns how much Data of one stream may await Credit, in a job with so many hosts. That bounds what the launcher
// must keep for a slow reader, so the hosts of a large job have less each.
func Window(hosts int) int { return min(max(8<<20/hosts, 8<<10), 256<<10) }

// A Flow paces the Data between the launcher and one daemon, so that a slow reader of one stream holds up nothing else.
// It is safe for concurrent use.
type Flow struct {
	window int
	send   func(Message)

	mu       sync.Mutex
	changed  sync.Cond
	inFlight [streams]int // sent, and not yet credited
	owed     [streams]int // passed on, and not yet credited
	closed   bool
}

// NewFlow returns one end of a flow. Both must have the same window, and send must not block.
func NewFlow(window int, send func(Message)) *Flow {
	f := &Flow{window: window, send: send}
	f.changed.L = &f.mu
	return f
}

// Send waits for credit, and takes over d.Bytes. It reports whether the flow is open.
func (f *Flow) Send(d Data) bool {
	f.mu.Lock()
	for f.inFlight[d.Stream] >= f.window && !f.closed {
		f.changed.Wait()
	}
	f.inFlight[d.Stream] += len(d.Bytes)
	open := !f.closed
	f.mu.Unlock()
	f.send(d)
	return open
}

// Credit takes the other end's message of that name.
func (f *Flow) Credit(m Credit) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if !m.Stream.valid() || m.Bytes < 0 || m.Bytes > f.inFlight[m.Stream] {
		return fmt.Errorf("credit for %d bytes of stream %d, which were not sent", m.Bytes, m.Stream)
	}
	f.inFlight[m.Stream] -= m.Bytes
	f.changed.Broadcast()
	return nil
}

// passed gives credit for a quarter of the window at a time, so that short output needs no answer.
func (f *Flow) passed(d Data) {
	if !d.Stream.valid() {
		return
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.owed[d.Stream] += len(d.Bytes)
	if f.owed[d.Stream] >= f.window/4 {
		f.send(Credit{d.Stream, f.owed[d.Stream]})
		f.owed[d.Stream] = 0
	}
}

// Close ends every wait in Send.
func (f *Flow) Close() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.closed = true
	f.changed.Broadcast()
}

func (s Stream) valid() bool { return s >= 0 && s < streams }

// An Inbox holds Data until a slow destination takes it, so that receiving never waits. The
// senders' windows bound it. It is safe for concurrent use.
type Inbox struct{ queue *Queue[delivery] }

type delivery struct {
	from *Flow
	data Data
}

// NewInbox returns an empty inbox.
func NewInbox() *Inbox { return &Inbox{NewQueue[delivery]()} }

// Add queues data. from gets the credit for it, and may be nil.
func (in *Inbox) Add(from *Flow, d Data) { in.queue.Put(delivery{from, d}) }

// Close has Drain return when the inbox is empty.
func (in *Inbox) Close() { in.queue.Close() }

// Drain passes on each Data in order. If deliver returns true, the sender may send as much again.
func (in *Inbox) Drain(deliver func(Data) (credit bool)) {
	for batch := range in.queue.Batches() {
		for _, next := range batch {
			if deliver(next.data) && next.from != nil {
				next.from.passed(next.data)
			}
		}
	}
}
