package progress

import (
	"runtime"
	"time"
)

// takeOverAfter is how long callers may leave the transports unpolled. Were it shorter, the
// transports would be armed between a program's calls, and senders would pay for waking it.
const takeOverAfter = time.Millisecond

// Where ranks outnumber processors, each look takes one from a rank, and the kernel's time slices are
// about this long anyway.
const crowdedTakeOver = 5 * time.Millisecond

var longAgo = time.Unix(1, 0)

// Wake sees that a sweep follows at once. It may be called with or without the lock.
func (e *Engine) Wake() {
	if !e.woken.Swap(true) {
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

func (e *Engine) tick() {
	after := takeOverAfter
	if e.idler.contended.Load() {
		after = crowdedTakeOver
	}
	e.wakeAt(time.Now().Add(after))
}

// sleep arms the transports. If they have work, it leaves that to the background goroutine.
func (e *Engine) sleep() {
	e.polled = false
	e.armed = e.source.Arm()
	if !e.armed || !e.watchSet.enable() {
		e.armed = false
		e.watchSet.disable()
		e.Wake()
	}
}

// disarm undoes sleep, for a goroutine that is about to poll.
func (e *Engine) disarm() {
	if e.armed {
		e.armed, e.untilSweep = false, 0
		e.watchSet.disable()
		e.tick()
	}
}

func (e *Engine) background() {
	defer close(e.done)
	for {
		readable := e.watchSet.Wait()
		switch {
		case e.woken.Swap(false) || readable:
			e.Lock()
			if readable && e.armed && e.parked != nil {
				e.serveWaiterFirst()
			}
		case !e.mu.TryLock(): // a caller is at work: a mere tick must not hold it up
			e.tick()
			continue
		}
		stopped := e.stopped
		if !stopped {
			e.serve()
		}
		e.Unlock()
		if stopped {
			return
		}
	}
}

// serveWaiterFirst lets a goroutine whose message has come run on this thread, ahead of the system calls that
// follow a wake-up. It releases the lock meanwhile.
func (e *Engine) serveWaiterFirst() {
	e.armed, e.untilSweep = false, 1
	e.poll()
	if e.released > 0 {
		e.Unlock()
		runtime.Gosched()
		e.Lock()
	}
}

// serve does what work there is, then sleeps, or looks again soon if callers are polling.
func (e *Engine) serve() {
	e.armed, e.untilSweep = false, 0
	for !e.polling && !e.stopped && e.poll() > 0 && e.woke == 0 {
		if e.contenders.Load() != 0 {
			e.yieldLock()
			if e.armed { // a waiter came, and went to sleep
				e.armed, e.untilSweep = false, 0
			}
		}
	}
	if e.polling || e.woke > 0 || e.polled && !e.needed() {
		e.polled = false
		e.watchSet.disable()
		e.tick()
		return
	}
	e.wakeAt(time.Time{})
	e.sleep()
}
