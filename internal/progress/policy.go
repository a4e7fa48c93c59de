package progress

import (
	"time"

	"github.com/volley/volley/internal/param"
)

type mode string

const (
	adaptive   mode = "adaptive"
	spinAlways mode = "spin"
	parkAtOnce mode = "park"
)

var (
	waitParam = param.New("wait", "adaptive",
		"How to wait: adaptive (spin, yield, then sleep), spin (never sleep) or park (sleep at once).",
		param.Choice(adaptive, spinAlways, parkAtOnce))
	spinTimeParam = param.New("spin_time", "200us",
		"The longest that an adaptive wait spins in vain before it sleeps. While spinning does not pay, it sleeps sooner.",
		param.Duration(0, time.Hour))
)

const (
	// roundTime is the longest that a poller keeps its P while it finds nothing. Most replies over shared memory come sooner.
	roundTime = 2 * time.Microsecond
	// busyTime is the longest that it keeps its P, and goes without a sweep, while each wait ends within a round.
	busyTime = 100 * time.Microsecond
	// sweepTime is the time between the sweeps of an idle poller. Where threads take turns, pauses count too.
	sweepTime      = 10 * time.Microsecond
	pausesPerSweep = 32
	// A yield that is quicker than switchTime has let nothing of note run.
	switchTime = time.Microsecond
)

// A policy says how to wait. A wait is rounds of polls with pauses between them. The policy is told of each round and
// says what the pause is to be, and is then told of the pause and says how long the next round is.
//
// It reads no clock and makes no call, so its answers follow from what it has been told. Times count from any fixed moment.
type policy struct {
	mode       mode
	goroutines goroutines
	threads    threads
	payoff     payoff

	pollTime time.Duration // of one that finds nothing
	seenAt   time.Duration // the end of the last round or pause
	sweptAt  time.Duration
	unswept  int // pauses since then
	asleep   bool
}

// A round is a run of polls.
type round struct {
	end     time.Duration
	polls   int
	first   bool // of its wait
	worked  bool
	swept   bool
	readied bool // it has made a goroutine runnable
}

// A step is what to do after a round.
type step struct {
	sleep bool // arm the transports, and do nothing else
	sweep bool // look at Go's network poller, and make the next poll a sweep
	yield yield
	offer offer
}

// A pause is what came of a step.
type pause struct {
	step
	end              time.Duration
	yielded, offered time.Duration // how long each took
	switched         bool          // for a checked offer: another thread has run
}

func newPolicy(params param.Values, ranks int, seed uint64) policy {
	spinTime := spinTimeParam.Get(params)
	return policy{
		mode: waitParam.Get(params), pollTime: 8 * time.Nanosecond,
		threads: newThreads(ranks, seed), payoff: payoff{spinTime: spinTime, limit: spinTime},
	}
}

// patient reports whether a new wait spins for a round before its first pause.
func (p *policy) patient() bool {
	return p.goroutines.eager <= 0 && !p.threads.crowded && p.mode != parkAtOnce
}

// polls returns how many polls the poller may make where it would keep its P for d.
func (p *policy) polls(d time.Duration) int { return int(p.goroutines.stretch(d)/p.pollTime) + 1 }

// next says what to do after a round.
func (p *policy) next(r round) (s step) {
	took := r.end - p.seenAt
	p.seenAt = r.end
	if r.first || r.worked {
		p.endPeriod()
	} else {
		p.payoff.idle += took
		p.threads.spun(r.end, took)
		p.timePolls(took, r)
	}
	if idle := p.payoff.idle; !r.worked && !r.readied {
		switch {
		case p.mode == spinAlways:
		case p.mode == parkAtOnce || idle >= p.payoff.spinTime:
			s.sleep = true
		default:
			s.offer, s.sleep = p.threads.next(r.end, idle, idle >= p.payoff.limit)
		}
	}
	p.asleep = s.sleep
	if s.sleep {
		return s
	}
	s.sweep = p.sweepDue(r.end)
	if s.offer == noOffer && p.mode == adaptive && p.goroutines.undisturbed() {
		s.offer = p.threads.whileBusy(r.end)
	}
	s.yield = p.goroutines.next(r, s.sweep, p.threads.crowded)
	return s
}

// sweepDue leaves the start of a wait alone if it can, since a goroutine may be queued behind the poller then.
func (p *policy) sweepDue(now time.Duration) bool {
	p.unswept++
	since := now - p.sweptAt
	if since < sweepTime || since < busyTime && p.payoff.idle < roundTime || p.threads.crowded && p.unswept < pausesPerSweep {
		return false
	}
	p.sweptAt, p.unswept = now, 0
	return true
}

// timePolls takes a lower figure at once. A higher one may be the clock's own cost, or an interruption.
func (p *policy) timePolls(took time.Duration, r round) {
	most := p.pollTime
	if took > roundTime/2 && !r.swept {
		most *= 2
	}
	p.pollTime = max(min(took/time.Duration(r.polls), most), 1)
}

// paused takes what came of a step, and returns the number of polls in the next round.
func (p *policy) paused(seen pause) (polls int) {
	p.seenAt = seen.end
	p.payoff.idle += min(seen.yielded+seen.offered, roundTime) // the rest was somebody else's time
	p.goroutines.paused(seen)
	p.threads.paused(seen, p.payoff.idle)
	if p.threads.crowded || p.goroutines.ran() {
		return 1
	}
	return p.polls(min(p.payoff.idle/2, roundTime))
}

// woke says that a sleep has ended.
func (p *policy) woke(now time.Duration) {
	if p.asleep {
		p.payoff.idle += now - p.seenAt
		p.asleep = false
		p.endPeriod()
	}
}

func (p *policy) endPeriod() {
	p.payoff.endPeriod()
	p.threads.endPeriod()
}

// A payoff says how long spinning has been paying. An idle period runs from a pause to the next work, through any sleep.
type payoff struct {
	spinTime time.Duration
	limit    time.Duration // of the spinning in one period
	idle     time.Duration // the length of this period so far
	periods  [8]time.Duration
	ended    int
}

// endPeriod sets the limit. Once two of the last periods have outlasted spin_time, it only covers the others.
func (p *payoff) endPeriod() {
	idle := p.idle
	p.idle = 0
	if idle < roundTime {
		return
	}
	p.periods[p.ended%len(p.periods)] = idle
	p.ended++
	misses, longest := 0, time.Duration(0)
	for _, period := range p.periods {
		if period >= p.spinTime {
			misses++
		} else {
			longest = max(longest, period)
		}
	}
	p.limit = p.spinTime
	if misses >= 2 {
		p.limit = 2 * longest
	}
}
