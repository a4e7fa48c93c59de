package progress

import (
	"context"
	"time"
)

// takeOverAfter is how long callers may leave the transports unpolled. Were it shorter, the
// transports would be armed between a program's calls, and senders would pay for waking it.
const takeOverAfter = time.Millisecond

var longAgo = time.Unix(1, 0)

// Wake sees that a sweep follows at once. It may be called with or without the lock.
func (e *Engine) Wake() {
	if !e.woken.Load() && !e.woken.Swap(true) {
		e.watchSet.SetDeadline(longAgo)
	}
}

// wakeAt sets when the background goroutine next looks; the zero Time means never.
func (e *Engine) wakeAt(t time.Time) {
	e.watchSet.SetDeadline(t)
	if e.woken.Load() { // the line above may have undone a Wake
		e.watchSet.SetDeadline(longAgo)
	}
}

// tick has the background goroutine look again soon. Where ranks take turns on a processor, each look takes it from one of
// them, so it is the later the more they are.
func (e *Engine) tick() {
	e.period = takeOverAfter
	if e.policy.threads.crowded {
		e.period = takeOverAfter * time.Duration(min(e.policy.threads.sharers, 32)+1) / 2
	}
	e.wakeAt(time.Now().Add(e.period))
}

// sleep arms the transports. If they have work, it leaves that to the background goroutine.
func (e *Engine) sleep() {
	e.launchDeferred(true)
	e.polled = false
	e.armed = e.source.Arm() && e.watchSet.enable()
	if e.armed {
		e.wakeAt(time.Time{})
	} else {
		e.Wake()
	}
}

// disarm undoes sleep, for a caller that is about to poll.
func (e *Engine) disarm() {
	if e.armed {
		e.armed, e.untilSweep = false, 0
		e.policy.woke(now())
		e.watchSet.disable()
		e.tick()
	}
}

func (e *Engine) background() {
	defer close(e.done)
	period := takeOverAfter
	for {
		readable := e.watchSet.Wait()
		switch {
		case e.woken.Swap(false) || readable:
			e.Lock()
		case !e.mu.TryLock(): // a caller is at work: a mere tick must not hold it up
			e.wakeAt(time.Now().Add(period))
			continue
		}
		stopped := e.stopped
		if !stopped {
			e.serve()
		}
		period = e.period
		e.Unlock()
		if stopped {
			return
		}
	}
}

// serve polls for those who depend on it, or else does what work there is. Then it sleeps, or looks again soon if callers
// are polling.
func (e *Engine) serve() {
	e.untilSweep = 0
	if e.armed {
		e.armed, e.untilSweep = false, 1 // a message in a ring need not wait for system calls
		e.policy.woke(now())
	}
	readied := e.readies
	e.launchDeferred(true)
	for e.pollers == 0 && !e.stopped && !e.armed {
		work := e.work
		e.spin(context.Background(), &e.standby)
		if e.needed() || e.work == work && e.untilSweep > 0 {
			break
		}
		if e.Wanted() {
			e.yieldLock()
		}
	}
	if e.needed() {
		e.handOvers.judge(e.readies != readied || e.armed)
	}
	switch {
	case e.armed:
	case e.pollers > 0 || e.released > 0 || e.needed() || e.polled || e.readies != readied:
		e.polled = false
		e.watchSet.disable()
		e.tick()
	default:
		e.sleep()
	}
}

// handOvers decides whether a waiter that leaves others waiting wakes the background goroutine to poll for them. That is
// wasted on a goroutine that soon waits again. After enough waste in a row it is lazy, and leaves them to the next tick.
type handOvers struct{ needless, doublings int }

func (h *handOvers) lazy() bool { return h.needless >= 32<<h.doublings }

func (h *handOvers) judge(useful bool) {
	if !useful {
		h.needless++
		return
	}
	if h.lazy() {
		h.doublings = min(h.doublings+1, 5)
	}
	h.needless = 0
}
