package service

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/volley/volley/internal/sys/cacheline"
)

// A writerLock is a mutex whose Unlock is a plain store. That saves a third of the time of a short message. Only the first of its
// waiters looks at it, and seldom, so that its holder keeps the cache line for a run of messages.
type writerLock struct {
	held   atomic.Uint64
	parked atomic.Bool // the first waiter is, and nobody may pass it

	queue sync.Mutex // is held by that one, and guards the rest
	wake  chan struct{}
	timer *time.Timer
}

func (l *writerLock) TryLock() bool { return !l.parked.Load() && l.held.CompareAndSwap(0, 1) }

func (l *writerLock) Lock() {
	if !l.TryLock() {
		l.contend()
	}
}

func (l *writerLock) Unlock() {
	cacheline.Publish(&l.held, 0)
	if l.parked.Load() {
		l.signal()
	}
}

func (l *writerLock) signal() {
	select {
	case l.wake <- struct{}{}:
	default:
	}
}

const (
	// The first waiter pauses for these many turns of an empty loop, which are about 0.3 to 10 µs.
	leastBackOff, mostBackOff = 1 << 10, 1 << 15
	// parkTime bounds a sleep, because an Unlock has no fence and so can miss a waiter that is just parking.
	parkTime = time.Millisecond
)

func (l *writerLock) contend() {
	l.queue.Lock()
	defer l.queue.Unlock()
	for turns := leastBackOff; turns <= mostBackOff; turns *= 2 {
		for range turns { //nolint:revive // it only passes time
		}
		if l.held.Load() == 0 && l.TryLock() {
			return
		}
	}
	if l.wake == nil {
		l.wake, l.timer = make(chan struct{}, 1), time.NewTimer(parkTime)
	}
	l.parked.Store(true)
	for !l.held.CompareAndSwap(0, 1) {
		l.timer.Reset(parkTime)
		select {
		case <-l.wake:
		case <-l.timer.C:
		}
	}
	l.timer.Stop()
	l.parked.Store(false)
}
