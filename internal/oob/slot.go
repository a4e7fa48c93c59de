package oob

import (
	"context"
	"sync"
)

// A slot holds the state of one ConnID. The goroutines of the connections that compete for it share it.
type slot struct {
	id         ConnID
	taken      context.Context // ends when a Join has succeeded
	markJoined context.CancelFunc

	mu      sync.Mutex
	state   slotState
	changed chan struct{}
}

func newSlot(id ConnID, lower bool) *slot {
	s := &slot{id: id, state: slotState{lower: lower}, changed: make(chan struct{})}
	s.taken, s.markJoined = context.WithCancel(context.Background())
	return s
}

// update applies an event, and returns a channel that the next change closes.
func (s *slot) update(event func(*slotState)) <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	before := s.state
	event(&s.state)
	if s.state.joined {
		s.markJoined()
	}
	if s.state != before {
		close(s.changed)
		s.changed = make(chan struct{})
	}
	return s.changed
}

// await asks until the answer is not to wait. It returns wait only if ctx has ended.
func (s *slot) await(ctx context.Context, ask func(*slotState) decision) (r decision) {
	for {
		changed := s.update(func(state *slotState) { r = ask(state) })
		if r != wait {
			return r
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return wait
		}
	}
}
