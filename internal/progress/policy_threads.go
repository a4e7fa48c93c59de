package progress

import (
	"math/rand/v2"
	"time"
)

// An offer is a way to let other threads have the processor.
type offer uint8

const (
	noOffer      offer = iota
	plainOffer         // sched_yield
	checkedOffer       // the same, and ask the kernel whether another thread ran
	migration          // move to an idle processor, if there is one
	homing             // move to the rank's own processor
)

const (
	// An idle poller that is not crowded makes an offer after between these times. An early one also lets in the threads that
	// Go wakes for its idle Ps, and each message then pays for waking them again.
	leastOfferTime, mostOfferTime = 2500 * time.Nanosecond, 160 * time.Microsecond
	// Crowding is over after so many offers in a row that nobody took, and was real if so many had been taken.
	takenIfReal = 16
	// One offer is enough if it is kept for workTime, which is longer than such a thread looks for goroutines.
	workTime = 40 * time.Microsecond

	// homingTime is the time between a crowded poller's checks that it is on its own processor.
	homingTime = time.Millisecond

	// A thread that is kept from its processor for sliceTime has met a task that does not yield, or its cgroup's quota.
	sliceTime = time.Millisecond
	// frugalTime is the longest that it then spins.
	frugalTime = 10 * time.Microsecond
	// mostSharers bounds how many of a job's ranks are thought to share a processor.
	mostSharers = 128
	setUpTime   = 10 * time.Millisecond
	hogWeight   = 8
	// A stall counts as a recurrence if it takes at least one part in stallShare of the time since the last.
	stallShare                     = 16
	mostRecurrences, longestFrugal = 4, 10 * time.Second
)

// threads is the part of a policy that shares the poller's processor.
//
// It is crowded while other threads take the processor and give it back, as waiting ranks do. It then offers it after
// every poll. It is frugal while spinning costs it the processor for whole time slices. It then soon sleeps, because the
// kernel favours a sleeper over a task that never does, and a sleeper uses up no quota.
type threads struct {
	ranks, sharers int
	hasHome        bool

	crowded        bool
	taken, refused int // offers since it became crowded; and in a row
	offerTime      time.Duration
	offerAt        time.Duration // how idle it has to be for the next
	alone          bool          // the last checked offer of this idle period was refused

	turns, migrateAt int // offers taken since none was for sliceTime; and how many call for a migration
	takenAt, homedAt time.Duration
	jitter           rand.PCG

	offeredAt time.Duration
	suspicion int // rises with each offer that a hog may have taken, and falls with the others

	frugalUntil, excusedUntil time.Duration
	recurrences               int
}

func newThreads(ranks int, seed uint64) threads {
	t := threads{jitter: *rand.NewPCG(seed, 0), ranks: ranks, offerTime: leastOfferTime}
	t.expect(0)
	return t
}

// expect takes a number of processes that wait as ranks do, though they are none.
func (t *threads) expect(processes int) { t.sharers = min(max(t.ranks, processes, 2), mostSharers) }

func (t *threads) endPeriod() { t.offerAt, t.alone = t.offerTime, false }

// next chooses an offer for a poller that has found nothing, or has it sleep. spent says that more spinning is unlikely
// to pay. Taking turns with other threads is no spinning, so it goes on.
func (t *threads) next(now, idle time.Duration, spent bool) (o offer, sleep bool) {
	switch {
	case now < t.frugalUntil:
		t.crowded = false
		return noOffer, spent || idle >= frugalTime
	case t.crowded && t.turns >= t.migrateAt:
		t.planMigration()
		return migration, false // two ranks may be taking turns beside an idle processor
	case t.crowded && t.hasHome && t.taken >= takenIfReal && now-t.homedAt >= homingTime:
		t.homedAt = now
		return homing, false
	case t.crowded && t.taken%64 == 63:
		return checkedOffer, false // or system calls are just slow here
	case t.crowded:
		return plainOffer, false
	case spent && t.alone:
		return noOffer, true
	case spent || idle >= t.offerAt:
		return checkedOffer, false
	}
	return noOffer, false
}

// whileBusy chooses an offer for a poller that is never idle for long. A thread that Go has woken for a timer or a socket may
// otherwise wait for the end of its time slice.
func (t *threads) whileBusy(now time.Duration) offer {
	if now-t.offeredAt < mostOfferTime || now < t.frugalUntil {
		return noOffer
	}
	return plainOffer
}

// planMigration backs off. It is random, because two ranks that migrated at the same turn would meet again.
func (t *threads) planMigration() {
	t.migrateAt = 2*t.turns + 4 + int(t.jitter.Uint64()%takenIfReal)
}

func (t *threads) paused(seen pause, idle time.Duration) {
	switch {
	case seen.offer == noOffer || seen.offer >= migration:
		return
	case seen.offer == checkedOffer && !seen.switched:
		t.refused += takenIfReal / 2
	case seen.offered <= switchTime:
		t.refused++
	default:
		if !t.crowded && seen.end-seen.offered-t.takenAt > sliceTime {
			t.turns = 0
			t.planMigration()
		}
		t.crowded, t.refused, t.takenAt = true, 0, seen.end
		t.taken += 1 + int(seen.offered/workTime)*takenIfReal
		t.turns++
		t.judgeOffer(seen)
	}
	t.offeredAt = seen.end
	if t.crowded && t.refused <= min(t.taken, takenIfReal) {
		return
	}
	switch {
	case t.taken >= takenIfReal:
		t.offerTime = leastOfferTime
	case t.crowded:
		t.offerTime = min(2*t.offerTime, mostOfferTime)
	}
	t.crowded, t.taken, t.alone, t.offerAt = false, 0, true, idle+t.offerTime
}

// judgeOffer tells a hog from the job's own ranks. Those give the processor back soon, or keep it about as long as this one
// does. Ranks that sleep slow down those that take turns with them, so a larger job needs more evidence.
func (t *threads) judgeOffer(seen pause) {
	kept := seen.end - seen.offered - t.offeredAt
	if seen.offered < sliceTime || t.taken > 1 && seen.offered < time.Duration(2*t.sharers)*kept {
		t.suspicion = max(t.suspicion-1, 0)
		return
	}
	t.suspicion = min(t.suspicion+hogWeight, t.sharers*hogWeight)
	if t.suspicion > (t.sharers-1)*hogWeight {
		t.stalled(seen.end, seen.offered)
	}
}

// spun takes the length of a round that found nothing.
func (t *threads) spun(now, took time.Duration) {
	if took > sliceTime && !t.crowded {
		t.stalled(now, took)
	}
}

// stalled takes time that the thread has lost. One stall may be an accident. With each recurrence, it is frugal for four
// times as long.
func (t *threads) stalled(now, lost time.Duration) {
	switch {
	case now-lost < max(t.frugalUntil, t.excusedUntil):
		return
	case now-t.frugalUntil > lost*stallShare:
		t.recurrences = 0
	default:
		t.recurrences = min(t.recurrences+1, mostRecurrences)
	}
	t.frugalUntil = now + min(lost*(1<<(2*t.recurrences)-1), longestFrugal)
}

// excuse forgets the stalls so far.
func (t *threads) excuse(now time.Duration) {
	t.frugalUntil, t.excusedUntil, t.suspicion = 0, now+time.Duration(t.sharers)*setUpTime, 0
}
