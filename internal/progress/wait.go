package progress

import "context"

// A Waiter stands for one goroutine that waits for a number of events.
type Waiter struct {
	need         int
	state        waiterState
	wake         chan struct{}
	newer, older *Waiter
}

type waiterState uint8

const (
	running  waiterState = iota
	parked               // in the engine's list
	promoted             // woken to poll
	released             // woken because its wait is over
)

// NewWaiter returns a Waiter that expects no event yet. Pass it to Wait.
func (e *Engine) NewWaiter() *Waiter {
	w := e.spare
	if w == nil {
		w = &Waiter{wake: make(chan struct{}, 1)}
	}
	e.spare, w.older, w.need = w.older, nil, 0
	return w
}

// Expect makes w wait for one more event.
func (w *Waiter) Expect() { w.need++ }

// Signal counts one of w's events.
func (e *Engine) Signal(w *Waiter) {
	w.need--
	if w.need == 0 && w.state != running {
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
	if w.state == parked {
		e.unpark(w)
	}
	w.state = released
	e.released++
}

// Wait makes progress until w has had its events or ctx has ended. It releases the lock meanwhile.
// Before releasing the lock again, the caller must see that nothing will signal w.
func (e *Engine) Wait(ctx context.Context, w *Waiter) {
	for w.need > 0 {
		// A released waiter is about to run, and polling now would only keep it from a thread.
		if !e.polling && e.released == 0 {
			e.spin(ctx, w)
			if w.need <= 0 || ctx.Err() != nil {
				break
			}
			if e.woke == 0 {
				e.sleep()
			}
		}
		if w.need > 0 && !e.park(ctx, w) {
			break
		}
	}
	w.older, e.spare = e.spare, w
	e.handOver()
}

// briefPolls is a few microseconds, in which most replies over shared memory come.
const briefPolls = 256

// Alone reports whether the caller has the engine and a processor to itself. It may then keep the lock for a
// few microseconds, or until that is Wanted, instead of calling Wait.
func (e *Engine) Alone() bool {
	return !e.polling && !e.armed && e.parked == nil && e.woke == 0 && !e.idler.yielding()
}

// Wanted reports whether another goroutine waits for the lock.
func (e *Engine) Wanted() bool { return e.contenders.Load() != 0 }

// PollBriefly is for a caller that is Alone. It polls briefly, and reports whether that found work.
func (e *Engine) PollBriefly() bool {
	e.polled = true
	for range briefPolls {
		if e.poll() > 0 {
			return true
		}
		if e.Wanted() {
			break
		}
	}
	return false
}

// SkipPoll is for a caller that is Alone, and would rather look at one link by itself. It says no often enough for
// the other links.
func (e *Engine) SkipPoll() bool {
	const skipsPerPoll, skipWeight = 64, 4
	e.polled = true
	e.untilSweep -= skipWeight
	e.skips++
	return e.skips%skipsPerPoll != 0
}

// spin polls until w's wait is over, another waiter's is, ctx ends, or the idler gives up.
func (e *Engine) spin(ctx context.Context, w *Waiter) {
	e.polling = true
	e.disarm()
	var period idlePeriod
	for round := e.idler.round(); ; round-- {
		worked := e.poll() > 0
		// A poll that finds work may be long, so a round of them is too long to leave ctx alone.
		if w.need <= 0 || e.released > 0 || worked && ctx.Err() != nil {
			break
		}
		period.worked = period.worked || worked
		if e.Wanted() {
			e.yieldLock()
		}
		if round > 1 {
			continue
		}
		if ctx.Err() != nil {
			break
		}
		if !period.worked {
			e.untilSweep -= e.idler.roundWeight()
		}
		e.Unlock()
		keepPolling := e.idler.pause(&period)
		e.Lock()
		if !keepPolling || w.need <= 0 {
			break
		}
		round = e.idler.round() + 1
	}
	e.polling, e.polled = false, true
}

// park sleeps until w is woken, or returns false if ctx ends.
func (e *Engine) park(ctx context.Context, w *Waiter) bool {
	w.state, w.older = parked, e.parked
	if e.parked != nil {
		e.parked.newer = w
	}
	e.parked = w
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
	if w.state == parked {
		e.unpark(w)
	}
	if !woken {
		<-w.wake
	}
	if w.state == released {
		e.released--
	}
	e.woke--
	w.state = running
	return woken
}

func (e *Engine) unpark(w *Waiter) {
	if w.newer == nil {
		e.parked = w.older
	} else {
		w.newer.older = w.older
	}
	if w.older != nil {
		w.older.newer = w.newer
	}
	w.state, w.newer, w.older = promoted, nil, nil
	e.woke++
	w.wake <- struct{}{}
}
