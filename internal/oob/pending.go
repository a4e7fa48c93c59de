package oob

import (
	"context"
	"errors"
	"sync"
	"time"
)

const (
	maxPending       = 128
	handshakeTimeout = 10 * time.Second
)

// How long a connection is safe from eviction when the set is full. A burst of real peers thus waits in the kernel's
// queue, while connections that send nothing are soon dropped.
const (
	silentGrace = 50 * time.Millisecond
	helloGrace  = time.Second // after a hello that names this process
)

var (
	errEvicted = errors.New("too many callers have not authenticated")
	errTooSlow = errors.New("the caller took too long to authenticate")
)

// A pendingSet bounds the accepted connections that have not authenticated, in number and in time.
type pendingSet struct {
	timeout time.Duration
	tokens  chan struct{}

	mu    sync.Mutex
	conns map[*pendingConn]time.Time // from when each may be evicted
}

type pendingConn struct {
	set      *pendingSet
	ctx      context.Context // ends when the connection is dropped
	drop     context.CancelCauseFunc
	deadline *time.Timer
}

func newPendingSet() *pendingSet {
	return &pendingSet{timeout: handshakeTimeout, tokens: make(chan struct{}, maxPending), conns: map[*pendingConn]time.Time{}}
}

// admit waits for room, and evicts others if need be. It returns nil if ctx ends.
func (s *pendingSet) admit(ctx context.Context) *pendingConn {
	for {
		select {
		case s.tokens <- struct{}{}:
			p := &pendingConn{set: s}
			p.ctx, p.drop = context.WithCancelCause(ctx)
			p.deadline = time.AfterFunc(s.timeout, func() { p.drop(errTooSlow) })
			p.startClock(silentGrace)
			return p
		case <-time.After(silentGrace / 5):
			s.evict()
		case <-ctx.Done():
			return nil
		}
	}
}

func (s *pendingSet) evict() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for p, safeUntil := range s.conns {
		if time.Now().After(safeUntil) {
			p.drop(errEvicted)
		}
	}
}

func (p *pendingConn) startClock(grace time.Duration) {
	p.deadline.Reset(p.set.timeout)
	p.set.mu.Lock()
	defer p.set.mu.Unlock()
	p.set.conns[p] = time.Now().Add(grace)
}

// stopClock suspends the timeout and eviction, while the delay is this process's own.
func (p *pendingConn) stopClock() {
	p.deadline.Stop()
	p.set.mu.Lock()
	defer p.set.mu.Unlock()
	delete(p.set.conns, p)
}

func (p *pendingConn) leave() {
	p.stopClock()
	p.drop(nil)
	<-p.set.tokens
}
