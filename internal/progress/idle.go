package progress

import (
	"runtime"
	"sync/atomic"
	"time"

	"github.com/volley/volley/internal/param"
	"github.com/volley/volley/internal/sys"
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
		"How long an adaptive wait finds nothing before it sleeps.",
		param.Duration(0, time.Hour))
)

const (
	// pollsPerRound is about ten microseconds: longer than most replies over shared memory take, so
	// that the common wait reads no clock and makes no system call.
	pollsPerRound = 2048

	// A yield that is quicker than switchTime has let nothing else run. After one that has, the
	// poller yields after every poll, and for longer each time that this proves right.
	switchTime        = time.Microsecond
	mostCrowdedRounds = 63

	// A process that has just got its processor back has lost its caches, and so even the clock is costly.
	// Once crowding has lasted, it is read for only some yields in this many.
	yieldsPerClockRead = 8

	// A yield that takes longer than sliceTime went to something that does not yield back. The
	// kernel favours a sleeper over such a task, so the next parkedWaits waits sleep instead, after one
	// round of polls: the peer may well be running.
	sliceTime   = time.Millisecond
	parkedWaits = 16

	// Gosched wakes a thread if a P is idle, so with Ps to spare it is called only this often, and
	// not at all while threads are crowded.
	goschedInterval = 50 * time.Microsecond
)

// engines counts the engines in this OS process, each of which may keep a P spinning.
var engines atomic.Int32

var epoch = time.Now()

// An idler is the policy for a poller that finds nothing. Only the poller uses it.
type idler struct {
	mode      mode
	spins     bool // the mode is not parkAtOnce
	spinTime  time.Duration
	crowded   int // rounds that are left before it judges again
	streak    int // what crowded was last set to
	switches  int // of the thread, at the last judgement
	parkNext  int
	contended atomic.Bool // other threads have wanted the processor for some time; read without the lock
	shared    bool        // this poller may be keeping other goroutines from a P
}

// An idlePeriod is the idler's record of one wait. Times count from epoch.
type idlePeriod struct {
	worked           bool // in the last round
	since, scheduled time.Duration
}

func newIdler(params param.Values) *idler {
	mode := waitParam.Get(params)
	return &idler{mode: mode, spins: mode != parkAtOnce, spinTime: spinTimeParam.Get(params)}
}

// yielding reports whether the poller should pause after every poll.
func (i *idler) yielding() bool { return i.crowded > 0 && i.parkNext == 0 || !i.spins }

// round returns how many polls to make before the next pause.
func (i *idler) round() int {
	if i.yielding() {
		return 1
	}
	return pollsPerRound
}

// roundWeight is how much nearer an idle round brings the next sweep.
func (i *idler) roundWeight() int {
	if i.crowded > 0 {
		return pollsPerSweep / 32
	}
	return pollsPerSweep
}

// pause lets others run, or returns false if it is time to sleep.
func (i *idler) pause(s *idlePeriod) bool {
	if i.crowded%yieldsPerClockRead > 1 && i.streak == mostCrowdedRounds && !i.shared && i.parkNext == 0 {
		if s.worked {
			s.since, s.worked = 0, false
		} else {
			i.crowded--
			sys.Yield()
		}
		return true
	}
	now, worked := time.Since(epoch), s.worked
	if s.since == 0 {
		s.scheduled = now
	}
	if s.since == 0 || worked {
		s.since, s.worked = now, false
	}
	if !worked && i.timeToSleep(now-s.since) {
		return false
	}
	if i.crowded <= 1 { // GOMAXPROCS takes the scheduler's lock
		i.shared = int(engines.Load()) >= runtime.GOMAXPROCS(0)
	}
	goroutineRan := false
	if i.shared || i.crowded == 0 && now-s.scheduled > goschedInterval {
		runtime.Gosched()
		s.scheduled = time.Since(epoch)
		goroutineRan, now = i.shared && s.scheduled-now > switchTime, s.scheduled
	}
	if !worked && i.mode == adaptive {
		i.yield(now, goroutineRan)
	}
	return true
}

// yield offers the processor to other threads, and judges whether anybody wanted it.
func (i *idler) yield(before time.Duration, goroutineRan bool) {
	sys.Yield()
	took := time.Since(epoch) - before
	if took > sliceTime {
		i.parkNext = parkedWaits
	}
	i.crowded--
	if i.crowded > 0 {
		return
	}
	threadRan := false
	if took > switchTime { // or system calls are just slow here
		switches := sys.Preemptions()
		threadRan, i.switches = switches != i.switches, switches
	}
	i.streak = min(2*i.streak+1, mostCrowdedRounds)
	if !goroutineRan && !threadRan {
		i.streak = 0
	}
	i.crowded = i.streak
	i.contended.Store(threadRan && i.streak == mostCrowdedRounds)
}

func (i *idler) timeToSleep(idle time.Duration) bool {
	if i.parkNext > 0 {
		i.parkNext--
		return true
	}
	return i.mode == parkAtOnce || i.mode == adaptive && idle >= i.spinTime
}
