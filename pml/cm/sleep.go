package cm

import (
	"time"

	"github.com/volley/volley/internal/core"
)

// A process whose transport has no descriptor nudges its peers before it sleeps, with the count of what
// it has had from each. A peer that has sent more, or once it does, nudges back over the link, which wakes
// the sleeper. Only peers that have done so need to be told again.
//
// No transport signals room or every step of a transfer, so while those are awaited sleep is a nap.
type sleep struct {
	deaf   bool
	armed  bool
	untold []*peer
	nap    time.Duration
	alarm  *time.Timer
}

const shortestNap, longestNap = 50 * time.Microsecond, 20 * time.Millisecond

// ring is the nudge that wakes. Any other is one more than a count.
const ring = 0

func (e *events) Arm() bool {
	l := (*Layer)(e)
	if l.transport == nil {
		return l.host.Arm()
	}
	if l.stale || l.pump(1) > 0 || !l.transport.Arm() {
		return false
	}
	for len(l.untold) > 0 {
		p := pop(&l.untold)
		p.told = true
		l.host.Nudge(p.Name, p.seen+1)
	}
	if len(l.busy)+l.lent[sendingShort]+l.lent[sendingPiece]+l.lent[fetchingPiece] > 0 || l.catchAll == nil {
		l.setAlarm()
	}
	l.armed = l.host.Arm()
	return l.armed
}

func (l *Layer) setAlarm() {
	if l.nap = min(max(2*l.nap, shortestNap), longestNap); l.alarm == nil {
		l.alarm = time.AfterFunc(l.nap, l.engine.Wake)
	} else {
		l.alarm.Reset(l.nap)
	}
}

// disturb goes with any use of the transport outside a poll, which may undo Arm.
func (l *Layer) disturb() {
	if l.armed {
		l.armed = false
		l.engine.Expedite()
	}
}

func (e *events) Nudged(name core.Name, word int) {
	switch p := e.peers[name]; {
	case p == nil:
	case word != ring:
		if p.asleep = true; word-1 != p.sent {
			p.overdue = true
			p.schedule()
		}
	case p.told:
		p.told, e.untold = false, append(e.untold, p)
	}
}

func (p *peer) wake() {
	if p.asleep {
		p.asleep, p.overdue = false, false
		p.layer.host.Nudge(p.Name, ring)
	}
}
