package oob

import (
	"context"
	"errors"
	"sync"

	"github.com/volley/volley/btl"
)

// A slot holds the state of one ConnID. The goroutines of the connections that compete for it share it.
type slot struct {
	line *line
	id   ConnID

	superseded     context.Context // ends when a later epoch has begun
	markSuperseded context.CancelCauseFunc
	taken          context.Context // ends then too, or when a Join has succeeded
	markJoined     context.CancelFunc

	mu      sync.Mutex
	state   slotState
	changed chan struct{}
}

func newSlot(l *line, id ConnID) *slot {
	s := &slot{line: l, id: id, state: slotState{lower: l.lower}, changed: make(chan struct{})}
	s.superseded, s.markSuperseded = context.WithCancelCause(context.Background())
	s.taken, s.markJoined = context.WithCancel(s.superseded)
	return s
}

var errSuperseded = Mark(errors.New("a later connection has taken its place"), btl.ErrPassing)

func (s *slot) supersede() {
	s.update((*slotState).supersede)
	s.markSuperseded(errSuperseded)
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

// passOver begins the next epoch, which also frees the peer if that is still waiting in this one.
func (s *slot) passOver() { s.line.slotFrom(ConnID{s.id.Peer, s.id.Rail, s.id.Epoch + 1}) }
