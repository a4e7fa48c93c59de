package shm

import (
	"math/bits"
	"slices"
)

// A link that has been quiet for coolAfter sweeps is no longer polled, unless it is the only one.
const coolAfter = 8

func (t *transport) Poll(sweep bool) (work int) {
	if t.armed {
		t.armed = false
		t.bell.asleep.Store(0)
	}
	if sweep {
		t.sweep()
	}
	if t.bell.pending.Load() != 0 {
		t.answerBell()
	}
	for _, l := range t.active {
		if l.In.Ready() {
			// After a lone frame, a look at the next line would cost the waiter a cache miss.
			limit := 1
			if l.busy || sweep {
				limit = framesPerPoll
			}
			work += l.receive(limit)
			l.busy, l.quiet = true, 0
		} else {
			l.busy = false
		}
		if l.chores {
			work += l.doChores()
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
			l.hungUp, l.Ending = true, true
			l.addChore()
		}
	}
	if len(t.active) > 1 {
		for _, l := range t.active {
			if l.quiet++; l.quiet > coolAfter {
				l.cool()
			}
		}
		t.prune()
	}
}

func (t *transport) answerBell() {
	for pending := t.bell.pending.Swap(0); pending != 0; pending &= pending - 1 {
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
		idle = l.cool() && idle
	}
	t.prune()
	if !idle {
		return false
	}
	t.armed = true
	t.bell.asleep.Store(1)
	return t.bell.pending.Load() == 0
}

// cool leaves the link to the bell, unless it has work. The caller prunes.
func (l *link) cool() bool {
	l.mine.Idle.Store(1)
	if l.In.Ready() && !l.deaf || l.chores && l.choreIsDue() {
		l.mine.Idle.Store(0)
		return false
	}
	l.active = false
	return true
}

func (l *link) activate() {
	if !l.active {
		l.mine.Idle.Store(0)
		l.active, l.quiet, l.transport.active = true, 0, append(l.transport.active, l)
	}
}

// addChore sees that the next poll comes, and looks at the link.
func (l *link) addChore() {
	l.chores = true
	l.activate()
	if l.transport.armed {
		l.transport.host.Wake()
	}
}

func (l *link) roomReturned() bool { return l.blocked && l.theirs.wantRoom.Load() == 0 }

// choreIsDue is false if doChores can only wait for the peer, which will notify.
func (l *link) choreIsDue() bool {
	if l.Ending {
		return l.hungUp || !l.deaf || !l.peerIsWriting()
	}
	return l.roomReturned() || l.canCopy() || len(l.forgotten) > 0 && !l.blocked
}

func (l *link) doChores() (work int) {
	if l.Ending {
		return l.end()
	}
	if l.roomReturned() {
		l.blocked = false
		work++
	}
	if work += l.sendForgets() + l.copySome(); work > 0 {
		l.quiet = 0
	}
	l.chores = l.blocked || l.gets.Len() > 0 || l.offers.Len() > 0
	return work
}
