package mend

import (
	"time"

	"github.com/volley/volley/btl"
)

const (
	// stallTicks keeps one lost packet from costing a connection.
	stallTicks = 2
	// goodbyeTicks is how long a peer that has all that it was sent may take to say goodbye. One that is stopped finds the
	// end of the link when it wakes. It is longer than a carrier needs to notice a stall.
	goodbyeTicks = 3
	// ShortestTick is as long as a carrier waits before it counts as stalled.
	ShortestTick = 100 * time.Millisecond
)

// Tick is called about ten times in a timeout. It acknowledges what no other traffic has, and looks for a stall.
func (l *Link) Tick() {
	if l.received != l.reported {
		l.ackDue = true
		l.schedule()
	}
	c := l.current
	if c == nil {
		return
	}
	if c.stalled() {
		c.stalls++
	} else {
		l.troubled = l.troubled && c.stalls < stallTicks
		c.stalls = 0
	}
	if c.stalls == stallTicks {
		l.beginOutage(ErrStalled)
	}
	if l.phase == decided || c.stalls == 0 && (c.sentFinAck || c.sentFin && !l.Outstanding()) {
		l.ticks++
	}
	if l.ticks > goodbyeTicks && (l.phase == decided || c.stalls == 0) {
		l.Abort()
	}
}

func (l *Link) beginOutage(cause error) {
	if !l.troubled {
		l.outages++
	}
	l.troubled, l.cause = true, cause
	l.schedule()
}

// An Outage is a time without progress. It can outlast several carriers, as on a path that drops only long packets.
type Outage struct {
	Number int // which tells it from the link's others
	Cause  error
	// Early says that nothing has ever come from the peer, which may not have attached the link.
	Early bool
}

// Outage reports whether the link needs another carrier now.
func (l *Link) Outage() (o Outage, needed bool) {
	return Outage{l.outages, l.cause, !l.heard}, l.phase < decided && (l.current == nil || l.current.stalls >= stallTicks)
}

// Stalled implements btl.Staller.
func (l *Link) Stalled() bool { return l.phase < decided && (l.current == nil || l.current.stalled()) }

func (c *carrier) stalled() bool {
	staller, watched := c.Link.(btl.Staller)
	return watched && staller.Stalled()
}
