// Package progress decides who polls a process's transports, and how to idle when they are quiet.
//
// The goroutine that waits does the polling. Of many waiters the newest polls and the rest park. A poller that finds
// nothing for long enough arms the transports and parks too. One background goroutine sleeps on their descriptors. It
// polls for those who are parked or watch a channel, and whenever nobody has polled for a while.
//
// The engine keeps one promise: while anybody depends on progress, a goroutine is polling, or one has been woken and will
// poll or pass the duty on, or the transports are armed, or the background goroutine's next look is due.
package progress

import (
	"fmt"
	"math/rand/v2"
	"runtime"
	"sync/atomic"
	"time"

	"github.com/volley/volley/internal/core"
	"github.com/volley/volley/internal/param"
	"github.com/volley/volley/internal/sys"
	"github.com/volley/volley/internal/sys/cacheline"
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
	mu         cacheline.Mutex
	contenders atomic.Int32 // goroutines that want mu; the poller yields it to them
	woken      atomic.Bool  // Wake was called, and the background goroutine has yet to see it

	source     Source
	jobs       core.Queue[core.Job]
	untilSweep int // polls
	untilPause int // polls, after which even a wait that would end at once lets other goroutines run
	roundPolls int // in the first round of a patient wait
	skips      uint
	polled     bool // a caller has polled since the background goroutine last looked
	readied    bool // a goroutine has been made runnable since the last pause
	armed      bool
	stopped    bool
	work       uint64 // all that polls have done
	readies    uint64 // all calls of Readied

	pollers    int     // goroutines in spin
	newest     *Waiter // of those
	dependents int     // parked waiters, and watchers
	released   int     // waiters whose wait is over, and who have yet to run
	spare      *Waiter
	standby    Waiter // the background goroutine's, whose event never comes

	deferred []*Task // some have been claimed since
	claims   claims

	policy    policy
	handOvers handOvers
	jobWatch  jobWatch
	period    time.Duration // between the background goroutine's looks
	home      sys.Home
	stack     sys.StackHeader
	netpoll   *sys.Netpoll
	watchSet  *watchSet
	done      chan struct{} // closed when the background goroutine has left
}

// New returns an engine for one of a job's ranks, which drives nothing until Start. The caller must Stop it.
func New(params param.Values, ranks int) (*Engine, error) {
	g, err := newWatchSet()
	if err != nil {
		return nil, fmt.Errorf("progress engine: %w", err)
	}
	netpoll, err := sys.NewNetpoll()
	if err != nil {
		g.close()
		return nil, fmt.Errorf("progress engine: %w", err)
	}
	e := &Engine{
		source: noSource{}, policy: newPolicy(params, ranks, rand.Uint64()), period: takeOverAfter,
		standby: Waiter{need: 1}, home: sys.FindHome(ranks), netpoll: netpoll, watchSet: g, done: make(chan struct{}),
	}
	e.policy.threads.hasHome = e.home.Exists()
	go e.background()
	return e, nil
}

// Start gives the engine its work, and the descriptors that become readable when there is some.
// It takes the lock.
func (e *Engine) Start(source Source, descriptors []int) {
	e.Do(func() {
		e.disarm()
		e.source = source
		e.watchSet.replace(descriptors)
	})
}

// Stop ends all polling. Only a task's operation may be pending afterwards. It takes the lock.
func (e *Engine) Stop() {
	e.Lock()
	e.disarm()
	e.source, e.stopped = noSource{}, true
	e.LaunchDeferred()
	e.watchSet.replace(nil)
	e.Unlock()
	e.Wake()
	<-e.done
	e.watchSet.close()
	e.netpoll.Close()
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
	e.Expedite()
}

// Expedite sees that a poll follows soon, for work that the caller has left undone.
func (e *Engine) Expedite() {
	if e.pollers == 0 || e.armed { // a poller that comes back to armed transports polls no more
		e.Wake()
	}
}

// Rouse is Expedite for a caller that goes on to Wait or Leave. Those see to a poll, unless the transports are armed.
func (e *Engine) Rouse() {
	if e.armed {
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
	}
	e.poll()
	e.runJobs(false)
	if e.armed {
		e.sleep()
	}
}

// poll counts the jobs that it leaves as work. The caller runs them.
func (e *Engine) poll() int {
	e.untilSweep--
	sweep := e.untilSweep < 0
	if sweep {
		e.untilSweep = pollsPerSweep
	}
	work := e.source.Poll(sweep) + e.jobs.Len()
	e.work += uint64(work)
	e.untilPause -= 1 + work
	return work
}

// Watch counts somebody who depends on progress without calling Wait, until Unwatch.
func (e *Engine) Watch() {
	e.dependents++
	e.LaunchDeferred()
	e.handOver()
}

// Unwatch undoes Watch.
func (e *Engine) Unwatch() { e.dependents-- }

// Readied says that a goroutine has been made runnable. It is queued on the caller's P, so the poller should yield.
func (e *Engine) Readied() {
	e.readied = true
	e.readies++
}

func (e *Engine) needed() bool { return e.dependents > 0 && !e.stopped }

// handOver keeps the engine's promise to those who depend on it.
func (e *Engine) handOver() {
	if e.pollers == 0 && e.released == 0 && !e.armed {
		e.Wake()
	}
}

// Connected says that a link has been made. Ranks that connect to each other keep their processors for whole time slices,
// which says nothing about the time after.
func (e *Engine) Connected() { e.policy.threads.excuse(now()) }

// Expect says how many processes of this host take part in what the caller is about to wait for. Their turns are not taken for a hog's.
func (e *Engine) Expect(processes int) { e.policy.threads.expect(processes) }
