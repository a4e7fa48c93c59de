package shm

import (
	"math/bits"
	"slices"
)

// A link that has been quiet for idleAfter sweeps is no longer polled, unless it is the only one.
const idleAfter = 8

// Waking a foreign link takes a system call at each end. So while few links are active, they share this many sweeps.
const foreignIdleAfter = 1024

func (t *transport) Poll(sweep bool) (work int) {
	if t.armed {
		t.armed = false
		t.doorbell.asleep.Swap(0)
		for _, l := range t.active {
			l.mine.Idle.Swap(0)
		}
	}
	if sweep {
		t.sweep()
	}
	if t.doorbell.pending.Load() != 0 {
		t.activatePending()
	}
	for _, l := range t.active {
		if l.In.Ready() {
			// After a single frame, checking the next cache line would delay the waiting receiver by a cache miss.
			limit := 1
			if l.busy || sweep {
				limit = framesPerPoll
			}
			work += l.receive(limit)
			l.busy, l.quiet = true, 0
		} else {
			l.busy = false
		}
		if l.hasWork {
			work += l.doWork()
		}
	}
	if t.stale {
		t.prune()
	}
	return work
}

func (t *transport) prune() {
	t.active, t.stale = slices.DeleteFunc(t.active, func(l *link) bool { return !l.active }), false
}

func (t *transport) sweep() {
	for _, event := range t.sockets.Ready() {
		l := t.links[event.FD]
		if _, hungUp := l.readSocket(); hungUp {
			l.Reclaim()
			l.hungUp, l.Ending = true, true
			l.schedule()
		} else if l.foreign {
			l.activate()
		}
	}
	if len(t.active) > 1 {
		for _, l := range t.active {
			l.quiet++
			if l.quiet > idleAfter && (!l.foreign || l.quiet*len(t.active) > foreignIdleAfter) {
				l.active = !l.markIdle()
			}
		}
		t.prune()
	}
}

func (t *transport) activatePending() {
	for pending := t.doorbell.pending.Swap(0); pending != 0; pending &= pending - 1 {
		for _, l := range t.byBit[bits.TrailingZeros64(pending)] {
			if l.mine.Idle.Load() == 0 { // else it only shares the bit
				l.activate()
			}
		}
	}
}

func (t *transport) Arm() bool {
	idle := true
	for _, l := range t.active {
		marked := l.markIdle()
		idle, l.active = idle && marked, !marked || l.foreign // the first poll after the sleep looks at a foreign one
	}
	t.prune()
	if !idle {
		return false
	}
	t.armed = true
	t.doorbell.asleep.Swap(1)
	return t.doorbell.pending.Load() == 0
}

// markIdle has the peer ring the doorbell from now on, unless the link has work. It reports whether it did.
func (l *link) markIdle() bool {
	l.mine.Idle.Swap(1)
	if l.In.Ready() && !l.discarding || l.hasWork && l.workIsReady() {
		l.mine.Idle.Swap(0)
		return false
	}
	return true
}

func (l *link) activate() {
	if !l.active {
		l.mine.Idle.Swap(0)
		l.active, l.quiet, l.transport.active = true, 0, append(l.transport.active, l)
	}
}

// schedule makes the next Poll call doWork, and wakes the poller if it is asleep.
func (l *link) schedule() {
	l.hasWork = true
	l.activate()
	if l.transport.armed {
		l.transport.host.Wake()
	}
}

func (l *link) roomReturned() bool { return l.blocked && l.theirs.wantRoom.Load() == 0 }

// workIsReady is false if doWork can only wait for a copy to finish, or for the peer, which will notify.
func (l *link) workIsReady() bool {
	if l.copying {
		return false
	}
	if l.Ending {
		return l.hungUp || !l.discarding || !l.peerIsWriting()
	}
	return l.roomReturned() || l.canCopy() || len(l.toUnmap) > 0 && !l.blocked
}

func (l *link) doWork() (work int) {
	if l.copying {
		return 0
	}
	if l.Ending {
		return l.end()
	}
	if l.roomReturned() {
		l.blocked = false
		work++
	}
	work += l.sendUnmaps() + l.copySome()
	if work > 0 {
		l.quiet = 0
	}
	l.hasWork = l.blocked || l.gets.Len() > 0 || l.offers.Len() > 0
	return work
}
