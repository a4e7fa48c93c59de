package cacheline

import (
	"sync"
	"sync/atomic"
	"time"
)

// A Mutex is a lock whose Unlock is a plain store, which makes it twice as quick as sync.Mutex. The zero Mutex is unlocked.
type Mutex struct {
	held     atomic.Uint64
	parked   atomic.Bool // the first waiter has to be woken
	reserved atomic.Bool // for that waiter

	queue sync.Mutex // is held by the first waiter, and guards the rest
	wake  chan struct{}
	timer *time.Timer
}

// ParkTime bounds a waiter's sleep, because an Unlock has no fence and so can miss one that is just parking.
const ParkTime = time.Millisecond

// TryLock takes the lock if it is free.
func (m *Mutex) TryLock() bool { return !m.reserved.Load() && m.held.CompareAndSwap(0, 1) }

// Held reports whether the lock is taken. Unlike TryLock, it leaves the cache line to the holder.
func (m *Mutex) Held() bool { return m.held.Load() != 0 }

// Lock takes the lock.
func (m *Mutex) Lock() {
	if !m.TryLock() {
		m.contend()
	}
}

//go:noinline
func (m *Mutex) contend() { m.Await(m.spin, ParkTime) }

// spin tries the lock for about a microsecond.
func (m *Mutex) spin() (locked bool) {
	const looks = 2048
	for range looks {
		if !m.Held() && m.TryLock() {
			return true
		}
	}
	return false
}

// Await takes the lock, after those that are in Await already. It sleeps unless spin has taken it. Once it has slept for
// patience, nobody passes it.
func (m *Mutex) Await(spin func() (locked bool), patience time.Duration) {
	m.queue.Lock()
	defer m.queue.Unlock()
	if spin() {
		return
	}
	if m.wake == nil {
		m.wake, m.timer = make(chan struct{}, 1), time.NewTimer(ParkTime)
	}
	for start := time.Now(); ; {
		m.reserved.Swap(time.Since(start) >= patience)
		m.parked.Swap(true)
		if m.takeSoon() {
			break
		}
		m.timer.Reset(ParkTime)
		select {
		case <-m.wake:
		case <-m.timer.C:
		}
	}
	m.timer.Stop()
	m.parked.Swap(false)
	m.reserved.Swap(false)
}

// takeSoon tries the lock for as long as the store of an Unlock that has missed the waiter usually takes to show.
func (m *Mutex) takeSoon() (locked bool) {
	const looks = 512
	for range looks {
		if !m.Held() && m.held.CompareAndSwap(0, 1) {
			return true
		}
	}
	return false
}

// Unlock releases the lock.
func (m *Mutex) Unlock() {
	Publish(&m.held, 0)
	if m.parked.Load() {
		m.signal()
	}
}

//go:noinline
func (m *Mutex) signal() {
	if !m.parked.Swap(false) {
		return
	}
	select {
	case m.wake <- struct{}{}:
	default:
	}
}
