package service

import "github.com/volley/volley/internal/sys/cacheline"

// A writerLock is a mutex at which only the first waiter looks, and seldom, so that its holder keeps the cache line for a run of
// messages. Nobody passes a waiter that has gone to sleep.
type writerLock struct{ cacheline.Mutex }

func (l *writerLock) Lock() {
	if !l.TryLock() {
		l.Await(l.backOff, 0)
	}
}

// The first waiter pauses for these many turns of an empty loop, which are about 0.3 to 10 µs.
const leastBackOff, mostBackOff = 1 << 10, 1 << 15

func (l *writerLock) backOff() (locked bool) {
	for turns := leastBackOff; turns <= mostBackOff; turns *= 2 {
		for range turns { //nolint:revive // it only passes time
		}
		if !l.Held() && l.TryLock() {
			return true
		}
	}
	return false
}
