package progress

import "time"

// A yield is a way to let other goroutines run.
type yield uint8

const (
	noYield      yield = iota
	yieldLocal         // to those that are queued on this P
	yieldGlobal        // to all, with runtime.Gosched
	yieldNetwork       // until Go has polled the network
)

const (
	mostEager = 1024
	// A round in vain within soonWaits of the last eager wait shows that they are still needed.
	soonWaits = 8
	// lockedFactor stretches the turns of a goroutine that is locked to its thread, whose yield is two thread switches.
	lockedFactor = 16
	// lockCheckTime is the least time between two checks for that.
	lockCheckTime = 10 * time.Millisecond
	// networkPatience is how long a thread that sleeps in Go's network poller may take to fetch an event.
	networkPatience = 100 * time.Microsecond
	// timerPatience is the longest between global yields. They stand in for Go's preemption, which spares a goroutine that
	// yields locally. Without it, Go may never wake a thread to run the timers of an idle P.
	timerPatience = 10 * time.Millisecond
)

// goroutines is the part of a policy that shares the poller's P.
//
// A goroutine that has just been made runnable is queued on the P that did that, and the poller cannot see it there. So
// after a round that was spun in vain, waits are eager for a while: they yield before they spin.
type goroutines struct {
	eager       int // how many more waits are; below 0, how many there have been since
	eagerLength int
	soleP       bool // GOMAXPROCS is 1
	locked      bool // the poller is locked to its thread
	checkedAt   time.Duration
	globalAt    time.Duration // of the last global yield

	opening bool // the yield in hand is the first since a wait began or found work
	handed  bool // the last such yield let a goroutine run
	handing bool // messages are being handed to other goroutines
	slow    int  // yields in a row

	networkSince time.Duration // Go's network poller has had events since then; or 0
}

func (g *goroutines) stretch(d time.Duration) time.Duration {
	if g.locked {
		return d * lockedFactor
	}
	return d
}

// undisturbed reports whether Go has other threads, which the poller's messages do not keep waking.
func (g *goroutines) undisturbed() bool {
	return !g.soleP && !g.handed && g.eager < 0 && (g.eagerLength < mostEager || g.eager < -soonWaits)
}

// began counts a wait.
func (g *goroutines) began() { g.eager-- }

// hurry makes the next waits eager. They are more if it has been no more than soon waits since the last were.
func (g *goroutines) hurry(soon int) {
	if g.eager >= 0 {
		return
	}
	if -g.eager > soon {
		g.eagerLength = 0
	}
	g.eagerLength = min(4*g.eagerLength+1, mostEager)
	g.eager = g.eagerLength
}

// next chooses a yield.
//
// With one P, nobody else serves the global queue. With more, handing a message on makes Go wake a thread for an idle P,
// which takes microseconds. Gosched does that too, and so has it done while no message waits.
func (g *goroutines) next(r round, sweep, crowded bool) yield {
	if r.first && !r.worked && r.polls > 1 {
		g.hurry(soonWaits)
	}
	g.opening = r.first || r.worked
	if g.opening {
		g.handing = r.readied || g.handed
	}
	overdue := r.end-g.globalAt >= timerPatience
	switch {
	case overdue, g.soleP && (sweep || !g.opening && !crowded), !g.soleP && g.handing && !crowded:
		g.globalAt = r.end
		return yieldGlobal
	case crowded && !g.opening && !sweep:
		return noYield
	}
	return yieldLocal
}

func (g *goroutines) paused(seen pause) {
	g.slow++
	if seen.yielded <= switchTime {
		g.slow, g.locked = 0, g.locked && seen.yield == noYield
	}
	if g.opening {
		g.handed = g.ran() && seen.yield != yieldNetwork
	}
	if g.opening && g.handed {
		g.handing = true
		g.hurry(mostEager) // messages may come so fast that no round is in vain, while their consumer waits
	}
	g.opening = false
}

// ran reports whether the last yield let a goroutine run.
func (g *goroutines) ran() bool { return g.slow > 0 && !g.locked }

// suspectsLock reports whether to find out if the poller is locked to its thread.
func (g *goroutines) suspectsLock(now time.Duration) bool {
	if g.slow < 2 || g.checkedAt != 0 && now-g.checkedAt < lockCheckTime {
		return false
	}
	g.checkedAt = now
	return true
}

// network takes whether Go's network poller has events, and reports whether they wait for the poller's P.
func (g *goroutines) network(now time.Duration, pending bool) bool {
	since := g.networkSince
	if since == 0 {
		since = now
	}
	overdue := pending && (g.soleP || now-since >= networkPatience)
	g.networkSince = 0
	if pending && !overdue {
		g.networkSince = since
	}
	return overdue
}
