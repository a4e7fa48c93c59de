package progress

import (
	"context"
	"time"
)

// A Waiter stands for one goroutine that waits for a number of events.
type Waiter struct {
	need   int
	parked bool
	wake   chan struct{}
	next   *Waiter // among the spare ones
}

// NewWaiter returns a Waiter that expects no event yet. Pass it to Wait.
func (e *Engine) NewWaiter() *Waiter {
	w := e.spare
	if w == nil {
		w = &Waiter{wake: make(chan struct{}, 1)}
	}
	e.spare, w.next, w.need = w.next, nil, 0
	return w
}

// Expect makes w wait for one more event.
func (w *Waiter) Expect() { w.need++ }

// Signal counts one of w's events.
func (e *Engine) Signal(w *Waiter) {
	w.need--
	if w.need == 0 && w != e.newest {
		e.release(w)
	}
}

// Interrupt ends w's wait, however many events are to come.
func (e *Engine) Interrupt(w *Waiter) {
	if w.need > 0 {
		w.need = 1
		e.Signal(w)
	}
}

func (e *Engine) release(w *Waiter) {
	e.Readied()
	if w.parked {
		w.parked = false
		e.dependents--
		e.released++
		w.wake <- struct{}{}
	}
}

// Wait makes progress until w has had its events or ctx has ended. It releases the lock meanwhile.
// Before releasing the lock again, the caller must see that nothing will signal w.
func (e *Engine) Wait(ctx context.Context, w *Waiter) {
	e.LaunchDeferred()
	// A released waiter is about to run, and polling now would only keep it from a thread.
	if w.need > 0 && e.released == 0 && !e.stopped {
		reserveStack(0)
		e.disarm()
		e.spin(ctx, w)
		e.polled = !e.armed
	}
	if w.need > 0 {
		e.park(ctx, w)
	}
	w.next, e.spare = e.spare, w
	if e.dependents > 0 && !e.handOvers.lazy() {
		e.handOver()
	}
}

// reserveStack has a new goroutine's stack grow now, if delivering a message would make it. That takes microseconds. Were they spent
// once the message had come, the peer's wait would be long too, and both would go on waiting in the slow way.
//
//go:noinline
func reserveStack(index int) byte {
	var frame [768]byte
	return frame[index]
}

// Patient reports whether the caller may spin for a moment with the lock held, or until that is Wanted, before it calls Wait.
func (e *Engine) Patient() bool { return e.policy.patient() && e.Alone() }

// Alone reports whether the caller may poll by itself: nobody is known to need its P, and no pause is due.
func (e *Engine) Alone() bool { return e.untilPause > 0 && !e.armed && !e.readied && e.released == 0 }

// Wanted reports whether another goroutine waits for the lock.
func (e *Engine) Wanted() bool { return e.contenders.Load() != 0 }

// PollBriefly is for a caller that is Alone. It polls briefly, and reports whether that found work.
func (e *Engine) PollBriefly() bool {
	e.polled = true
	e.policy.goroutines.began()
	for range e.roundPolls / 2 {
		if e.poll() > 0 {
			e.runJobs(false)
			return true
		}
		if e.Wanted() {
			break
		}
	}
	return false
}

// SkipPoll is for a caller that is Patient, and would rather look at one link by itself. It says no often enough for
// the other links.
func (e *Engine) SkipPoll() bool {
	const skipsPerPoll = 64
	e.polled = true
	e.skips++
	return e.skips%skipsPerPoll != 0
}

// Spun counts the looks of a caller that skipped a poll.
func (e *Engine) Spun(looks int) {
	e.untilPause -= 2 + looks/8
	e.policy.goroutines.began()
}

// park sleeps until w is released, or ctx ends.
func (e *Engine) park(ctx context.Context, w *Waiter) {
	w.parked = true
	e.dependents++
	e.Unlock()

	woken := true
	if ended := ctx.Done(); ended == nil {
		<-w.wake
	} else {
		select {
		case <-w.wake:
		case <-ended:
			woken = false
		}
	}

	e.Lock()
	if w.parked {
		w.parked = false
		e.dependents--
		return
	}
	if !woken {
		<-w.wake
	}
	e.released--
	e.readied = e.readied && e.released > 0
}

// Released reports whether a goroutine whose wait is over has yet to run. It will poll, or pass that duty on.
func (e *Engine) Released() bool { return e.released > 0 }

// Leave is for a caller that has been polling, and is about to do something long. What arrives meanwhile is handled at once.
func (e *Engine) Leave() {
	if e.pollers == 0 && e.released == 0 && !e.armed && !e.stopped {
		e.sleep()
	}
}

// Clock is the time of a poller's last pause, from some fixed moment. It costs no reading of a clock.
func (e *Engine) Clock() time.Duration { return e.policy.seenAt }
