// Package progress decides who polls a process's transports, and how to idle when they are quiet.
//
// The goroutine that waits does the polling. With many waiters one polls and the rest park. A
// poller that finds nothing for long enough arms the transports and parks too. One background
// goroutine sleeps on their descriptors, and takes over when nobody has polled for a while.
//
// The engine keeps one promise: while anybody depends on progress, a goroutine is polling, or one
// has been woken and will poll or pass the duty on, or the transports are armed.
package progress

import (
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"

	"github.com/volley/volley/internal/param"
)

// A Source is the work that an engine drives. Poll and Arm are as in btl.Transport.
type Source interface {
	Poll(sweep bool) (work int)
	Arm() bool
}

type noSource struct{}

func (noSource) Poll(bool) int { return 0 }
func (noSource) Arm() bool     { return true }

// A sweep costs system calls, so a poller that is never idle makes one only this seldom.
const pollsPerSweep = 8192

// A caller of Poll may be slow to call again, so its polls count for more.
const lonePollWeight = pollsPerSweep / 32

// An Engine holds the lock around a process's message path. Its methods need that lock, unless
// they say otherwise.
type Engine struct {
	mu         sync.Mutex
	contenders atomic.Int32 // goroutines that want mu; the poller yields it to them
	woken      atomic.Bool  // Wake was called, and the background goroutine has yet to see it

	source     Source
	untilSweep int
	skips      uint
	polled     bool   // a caller has polled since the background goroutine last looked
	work       uint64 // all that polls have done
	polling    bool   // a waiter is in spin
	armed      bool
	stopped    bool

	parked   *Waiter // the newest; older ones follow it
	spare    *Waiter
	woke     int // waiters that were woken and have not yet run
	released int // those of them whose wait is over
	watchers int

	idler    *idler
	watchSet *watchSet
	done     chan struct{} // closed when the background goroutine has left
}

// New returns an engine that drives nothing until Start. The caller must Stop it.
func New(params param.Values) (*Engine, error) {
	g, err := newWatchSet()
	if err != nil {
		return nil, fmt.Errorf("progress engine: %w", err)
	}
	e := &Engine{source: noSource{}, idler: newIdler(params), watchSet: g, done: make(chan struct{})}
	engines.Add(1)
	go e.background()
	return e, nil
}

// Start gives the engine its work, and the descriptors that become readable when there is some.
// It takes the lock.
func (e *Engine) Start(source Source, descriptors []int) {
	e.Do(func() {
		e.disarm()
		e.watchSet.disable() // the background goroutine may have left it enabled, though nothing is armed
		e.source, e.watchSet.descriptors = source, descriptors
	})
}

// Stop ends all polling. Nobody may wait for an operation afterwards. It takes the lock.
func (e *Engine) Stop() {
	e.Lock()
	e.disarm()
	e.source, e.watchSet.descriptors, e.stopped = noSource{}, nil, true
	e.Unlock()
	e.Wake()
	<-e.done
	e.watchSet.close()
	engines.Add(-1)
}

// Lock takes the lock.
func (e *Engine) Lock() {
	if !e.mu.TryLock() {
		e.contend()
	}
}

// TryLock takes the lock if it is free. Unlike Lock it is inlined, so the hottest paths call it first.
func (e *Engine) TryLock() bool { return e.mu.TryLock() }

// Unlock releases the lock.
func (e *Engine) Unlock() { e.mu.Unlock() }

// lockSpins is about a microsecond: as long as the lock is usually held.
const lockSpins = 1024

func (e *Engine) contend() {
	e.contenders.Add(1)
	defer e.contenders.Add(-1)
	for range lockSpins {
		if e.mu.TryLock() {
			return
		}
	}
	e.mu.Lock()
}

// yieldLock lets contenders have the lock. A poller otherwise keeps it between polls, so that an
// arriving message never waits for it.
func (e *Engine) yieldLock() {
	e.Unlock()
	for spins := 0; e.contenders.Load() != 0; spins++ {
		if spins == lockSpins {
			runtime.Gosched() // the contender is asleep, and may need this thread
			break
		}
	}
	e.Lock()
}

// Do calls f with the lock held, and sees that a sweep follows. It takes the lock.
func (e *Engine) Do(f func()) {
	e.Lock()
	defer e.Unlock()
	f()
	e.untilSweep = 0
	if !e.polling {
		e.Wake()
	}
}

// Expedite sees that a poll follows soon, for work that the caller has left undone.
func (e *Engine) Expedite() {
	if !e.polling {
		e.Wake()
	}
}

// Poll polls once, and never waits.
func (e *Engine) Poll() {
	e.polled = true
	e.untilSweep -= lonePollWeight
	if e.armed && !e.needed() {
		e.disarm()
	}
	if e.armed {
		e.untilSweep = 0
		e.poll()
		e.sleep()
		return
	}
	e.poll()
}

func (e *Engine) poll() int {
	e.untilSweep--
	sweep := e.untilSweep < 0
	if sweep {
		e.untilSweep = pollsPerSweep
	}
	work := e.source.Poll(sweep)
	e.work += uint64(work)
	return work
}

// Work counts all that polls have done, so that a caller can tell slow from stuck.
func (e *Engine) Work() uint64 { return e.work }

// Watch counts somebody who depends on progress without calling Wait, until Unwatch.
func (e *Engine) Watch() {
	e.watchers++
	e.handOver()
}

// Unwatch undoes Watch.
func (e *Engine) Unwatch() { e.watchers-- }

func (e *Engine) needed() bool { return e.parked != nil || e.watchers > 0 }

// handOver keeps the engine's promise when a goroutine leaves it.
func (e *Engine) handOver() {
	switch {
	case !e.needed() || e.polling || e.woke > 0 || e.armed:
	case e.parked != nil:
		e.unpark(e.parked)
	default:
		e.Wake()
	}
}
