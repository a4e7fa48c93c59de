package oob

import (
	"container/list"
	"context"
	"errors"
	"sync"
	"time"

	"github.com/volley/volley/internal/sys"
)

const (
	// mostPending is far more than the peers that call at once, so callers that stall must come as a flood to matter.
	mostPending      = 2048
	handshakeTimeout = 10 * time.Second
	// leastGrace is how long a connection is safe from eviction, so that a burst of real peers waits in the kernel's queue.
	leastGrace = 50 * time.Millisecond
)

var (
	errEvicted = errors.New("too many callers have not authenticated")
	errTooSlow = errors.New("the caller took too long to authenticate")
)

// A pendingSet bounds the accepted connections that have not authenticated, in number and in time. When it is full, the
// oldest makes room.
type pendingSet struct {
	timeout time.Duration
	tokens  chan struct{}

	mu    sync.Mutex
	timed list.List // of the connections whose clocks run, oldest first
}

type pendingConn struct {
	set      *pendingSet
	ctx      context.Context // ends when the connection is dropped
	drop     context.CancelCauseFunc
	deadline *time.Timer

	// The set's lock guards these.
	since time.Time
	place *list.Element
}

// newPendingSet leaves most descriptors to the program, and to its other listeners.
func newPendingSet() *pendingSet {
	return &pendingSet{timeout: handshakeTimeout, tokens: make(chan struct{}, min(mostPending, sys.FileLimit()/16+1))}
}

// admit waits for room, and evicts others if need be. It returns nil if ctx ends.
func (s *pendingSet) admit(ctx context.Context) *pendingConn {
	for {
		if len(s.tokens) == cap(s.tokens) {
			s.evictOldest()
		}
		select {
		case s.tokens <- struct{}{}:
			p := &pendingConn{set: s}
			p.ctx, p.drop = context.WithCancelCause(ctx)
			p.deadline = time.AfterFunc(s.timeout, func() { p.drop(errTooSlow) })
			p.startClock()
			return p
		case <-time.After(leastGrace / 5):
		case <-ctx.Done():
			return nil
		}
	}
}

func (s *pendingSet) evictOldest() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if first := s.timed.Front(); first != nil {
		if p := first.Value.(*pendingConn); time.Since(p.since) >= leastGrace {
			p.drop(errEvicted)
		}
	}
}

func (p *pendingConn) startClock() {
	p.deadline.Reset(p.set.timeout)
	p.set.mu.Lock()
	defer p.set.mu.Unlock()
	p.since, p.place = time.Now(), p.set.timed.PushBack(p)
}

// stopClock suspends the timeout and eviction, while the delay is this process's own.
func (p *pendingConn) stopClock() {
	p.deadline.Stop()
	p.set.mu.Lock()
	defer p.set.mu.Unlock()
	p.set.timed.Remove(p.place)
}

func (p *pendingConn) leave() {
	p.stopClock()
	p.drop(nil)
	<-p.set.tokens
}
