// Package load makes calls at a fixed rate or in a closed loop, and records their latencies. At a fixed rate a call's
// latency counts from when it was due, so a stall shows in every call that it holds up.
package load

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"
)

// A Caller makes one call at a time.
type Caller interface {
	// Call is the timed part. It must return when ctx ends.
	Call(ctx context.Context) error
	// Check follows each Call that has succeeded, and says what is wrong with the reply.
	Check() error
	// Prepare comes before each Call.
	Prepare()
}

// A Generator makes the calls of a Schedule.
type Generator struct {
	Schedule
	// Timeout is how long calls may go on after the Duration. Those that are left then have failed.
	Timeout time.Duration
	// Wait returns at the given time, or earlier if ctx ends. inFlight counts the calls that are under way meanwhile.
	// One goroutine calls it at a time.
	Wait func(ctx context.Context, until time.Time, inFlight *atomic.Int32)
}

// watchPeriod is the time between checks that a free caller waits for the next call.
const watchPeriod = time.Millisecond

var errNotStarted = errors.New("the call was due, but no caller was free before the timeout")

// A run is the state of one Generator.Run.
//
// At a fixed rate only the caller that has the turn waits for the next due time, and the other free ones are parked.
// Waking one costs more than a fast call, and it then competes with the poller for a CPU. So a caller wakes a successor
// only if even quick calls outlast the time between two, or if calls are piling up. watch covers for a call that is
// slow without warning.
type run struct {
	Generator
	start time.Time

	calls    int // in this process's share
	turn     atomic.Bool
	next     int // guarded by turn
	inFlight atomic.Int32
	quickest atomic.Int64  // the time that recent calls have kept a caller at least; it falls at once, and rises slowly
	wake     chan struct{} // for a parked caller
	over     chan struct{} // closed when no more calls will start
	end      func()        // closes over, once

	mu     sync.Mutex
	result *Result
}

// Run makes the calls, with a goroutine for each of the callers. Its only error is that ctx has ended.
func (g Generator) Run(ctx context.Context, callers []Caller) (*Result, error) {
	r := &run{Generator: g, result: new(Result), wake: make(chan struct{}, 1), over: make(chan struct{})}
	r.end = sync.OnceFunc(func() { close(r.over) })
	r.quickest.Store(int64(g.Duration))
	loop := r.closedLoop
	if g.Rate > 0 {
		loop, r.calls, r.result.Elapsed = r.openLoop, g.before(g.Duration), g.span()
	}
	for _, c := range callers {
		c.Prepare()
	}
	r.start = time.Now()
	limited, cancel := context.WithDeadline(ctx, r.start.Add(g.Duration+g.Timeout))
	defer cancel()
	var running sync.WaitGroup
	for _, c := range callers {
		running.Go(func() { loop(limited, c) })
	}
	if g.Rate > 0 && len(callers) > 1 {
		running.Go(r.watch)
	}
	running.Wait()
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	r.failUnstarted()
	return r.result, nil
}

func (r *run) now() time.Duration { return time.Since(r.start) }

func (r *run) closedLoop(ctx context.Context, c Caller) {
	for began := r.now(); began < r.Duration && ctx.Err() == nil; began = r.now() {
		err := c.Call(ctx)
		r.finish(c, began, r.now(), 0, err)
	}
}

func (r *run) openLoop(ctx context.Context, c Caller) {
	var free time.Duration // when this caller's last call was dealt with
	for r.takeTurn() {
		due := r.due(r.next)
		if r.next < r.calls {
			r.Wait(ctx, r.start.Add(due), &r.inFlight)
		}
		if r.next == r.calls || ctx.Err() != nil {
			r.end()
			return
		}
		r.next++
		following := r.due(r.next)
		overlaps := r.inFlight.Add(1) > 1
		r.turn.Store(false)
		if time.Duration(r.quickest.Load()) >= following-due || overlaps && r.now() >= following {
			r.wakeOne()
		}
		began := r.now()
		err := c.Call(ctx)
		ended := r.now()
		r.inFlight.Add(-1)
		r.finish(c, due, ended, began-max(due, free), err)
		free = r.now()
		quickest := r.quickest.Load()
		r.quickest.Store(min(int64(free-began), quickest+quickest/64+1))
	}
}

// takeTurn parks while another caller has the turn. It returns false if no more calls will start.
func (r *run) takeTurn() bool {
	for !r.turn.CompareAndSwap(false, true) {
		select {
		case <-r.wake:
		case <-r.over:
			return false
		}
	}
	return true
}

func (r *run) wakeOne() {
	select {
	case r.wake <- struct{}{}:
	default:
	}
}

func (r *run) watch() {
	ticker := time.NewTicker(watchPeriod)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
		case <-r.over:
			return
		}
		if !r.turn.Load() {
			r.wakeOne()
		}
	}
}

// finish records a call, and readies its caller for the next.
func (r *run) finish(c Caller, due, ended, lag time.Duration, err error) {
	var wrong error
	if err == nil {
		wrong = c.Check()
	}
	c.Prepare()

	r.mu.Lock()
	defer r.mu.Unlock()
	result, latency := r.result, ended-due
	if cause := cmp.Or(err, wrong); cause != nil {
		result.fail(1, cause)
		latency = max(latency, r.Timeout)
	}
	if wrong != nil {
		result.Wrong = cmp.Or(result.Wrong, wrong.Error())
	}
	result.Latency.Add(latency, 1)
	result.Lag.Add(lag, 1)
	result.Elapsed = max(result.Elapsed, ended)
}

// failUnstarted counts the calls that never started as having waited until the timeout. There may be billions, so it
// adds a bucket at a time.
func (r *run) failUnstarted() {
	cutoff := r.Duration + r.Timeout
	for r.next < r.calls {
		waited := cutoff - r.due(r.next)
		least, _ := bounds(bucketOf(waited))
		n := min(r.before(cutoff-least+1), r.calls) - r.next
		r.result.Latency.Add(waited, n)
		r.result.fail(n, errNotStarted)
		r.result.Elapsed = max(r.result.Elapsed, cutoff)
		r.next += n
	}
}
