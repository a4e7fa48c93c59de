package service

import "time"

const (
	// quickTime is about what it costs to have another goroutine poll while a handler runs.
	quickTime = 10 * time.Microsecond
	// tolerance is the debt that a method may have, so that one interruption does not count against it.
	tolerance = 10 * quickTime
	// mostDebt is worked off by 2,000 quick calls.
	mostDebt = 2000 * quickTime
	// timeEvery is how many calls of a method without debt share one reading of the clock.
	timeEvery = 32
)

// A pace says whether a method's handler has been proving quick. Its debt is the time by which its calls have exceeded quickTime,
// less that by which they have stayed below. So a method that blocks now and then never counts as quick.
type pace struct {
	debt  time.Duration
	calls uint
}

// newPace needs a few quick calls as proof.
func newPace() pace { return pace{debt: tolerance + 4*quickTime} }

func (p *pace) isQuick() bool { return p.debt <= tolerance }

// begin counts a call, and reports whether it is to be timed.
func (p *pace) begin() (timed bool) {
	p.calls++
	return p.debt > 0 || p.calls%timeEvery == 0
}

func (p *pace) took(d time.Duration) { p.debt = min(max(p.debt+d-quickTime, 0), mostDebt) }
