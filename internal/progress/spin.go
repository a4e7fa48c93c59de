package progress

import (
	"context"
	"runtime"
	"time"

	"github.com/volley/volley/internal/sys"
)

var epoch = time.Now()

func now() time.Duration { return time.Since(epoch) }

// spin polls for w, and carries out the policy's steps. It returns when w's wait is over or ctx has ended, or else with
// the duty to poll passed on.
func (e *Engine) spin(ctx context.Context, w *Waiter) {
	e.pollers++
	e.newest = w
	r := round{first: true, polls: 1}
	if e.Patient() {
		r.polls = e.roundPolls
	}
	e.policy.goroutines.began()
	for {
		e.pollRound(ctx, w, &r)
		r.readied = e.readied
		mustYield := w == &e.standby && r.readied && !e.armed // it has no caller to return to, and is not about to sleep
		if e.relieved(w) && !mustYield || ctx.Err() != nil {
			break
		}
		r.end = now()
		s := e.policy.next(r)
		if s.sleep && e.untilSweep <= 0 { // only a sweep finds what a descriptor has announced
			r = round{polls: 1}
			continue
		}
		if s.sleep {
			e.sleep()
			break
		}
		r = round{polls: e.take(s, r.end)}
		if e.relieved(w) {
			break
		}
	}
	e.pollers--
	if e.newest == w {
		e.newest = nil
	}
}

// take carries out a step other than sleep, and returns the number of polls in the next round.
func (e *Engine) take(s step, start time.Duration) (polls int) {
	polls = e.policy.paused(e.pause(s, start))
	e.roundPolls, e.untilPause = e.policy.polls(roundTime), e.policy.polls(busyTime)
	return polls
}

// PollBetween polls once, for a caller that has more work than it could wait for. It pauses and sweeps as often as a busy poller
// does, and releases the lock meanwhile.
func (e *Engine) PollBetween() {
	if r := (round{end: now(), polls: 1, worked: true, readied: e.readied}); r.readied || r.end-e.policy.seenAt >= busyTime {
		e.take(e.policy.next(r), r.end)
	}
	e.disarm()
	e.polled = true
	e.poll()
	e.runJobs(true)
}

// relieved reports whether the poller for w may stop. Of several, the newest stays.
func (e *Engine) relieved(w *Waiter) bool {
	if e.newest == nil {
		e.newest = w
	}
	if w == &e.standby {
		return e.newest != w || e.armed || !e.needed()
	}
	return w.need <= 0 || e.newest != w || e.armed || e.released > 0
}

// pollRound makes up to r.polls polls, and fills in what they did.
func (e *Engine) pollRound(ctx context.Context, w *Waiter, r *round) {
	r.swept = e.untilSweep <= 0
	for made := 1; made <= r.polls; made++ {
		if e.poll() > 0 {
			r.worked = true
			interrupted := false
			if e.jobs.Len() > 0 {
				e.runJobs(true)
				interrupted = e.relieved(w) || e.untilPause <= 0
			}
			// A poll that finds work may be long, so a round of them is too long to leave ctx alone.
			if w.need <= 0 || e.readied || interrupted || ctx.Err() != nil {
				r.polls = made
				return
			}
		}
		if e.Wanted() {
			e.yieldLock()
			if e.relieved(w) || e.readied {
				r.polls = made
				return
			}
		}
	}
}

// pause carries out a step that begins at start. It releases the lock meanwhile.
func (e *Engine) pause(s step, start time.Duration) pause {
	g := &e.policy.goroutines
	if s.sweep {
		e.untilSweep, g.soleP = 0, runtime.GOMAXPROCS(0) == 1
		e.watchSet.disable()
		if g.network(start, e.netpoll.Pending()) {
			s.yield = yieldNetwork
		}
		start = now()
	}
	if g.suspectsLock(start) {
		g.locked = e.stack.LockedToThread()
		start = now()
	}
	e.readied = false
	e.Unlock()
	seen := pause{step: s, end: start}
	if s.yield != noYield {
		e.yield(s.yield)
		seen.end = now()
		seen.yielded = seen.end - start
	}
	if s.offer != noOffer {
		seen.switched = e.offerProcessor(s.offer)
		seen.end = now()
		seen.offered = seen.end - start - seen.yielded
	}
	e.Lock()
	return seen
}

func (e *Engine) yield(how yield) {
	switch how {
	case yieldLocal:
		sys.YieldLocally()
	case yieldGlobal:
		runtime.Gosched()
	case yieldNetwork:
		e.netpoll.Yield(takeOverAfter)
	}
}

func (e *Engine) offerProcessor(how offer) (switched bool) {
	switch how {
	case plainOffer:
		sys.Yield()
	case checkedOffer:
		before := sys.Preemptions()
		sys.Yield()
		return sys.Preemptions() != before
	case migration:
		sys.Migrate()
	case homing:
		e.home.Return()
	}
	return false
}
