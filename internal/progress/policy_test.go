package progress

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/volley/volley/internal/param"
)

const (
	fakePoll    = 10 * time.Nanosecond
	fakeYield   = 100 * time.Nanosecond
	fakeSyscall = 300 * time.Nanosecond
	us, ms      = time.Microsecond, time.Millisecond
)

// A model carries out a policy's steps as Engine.spin does, on a fake clock.
type model struct {
	policy
	now time.Duration

	// How long other goroutines keep the P at a yield, and other threads the processor at an offer.
	goroutinesTake, threadsTake time.Duration

	tally
}

// A tally is what some waits have done.
type tally struct {
	spun, firstYieldAfter              time.Duration // the latter is of the last wait, or -1
	sleeps, sweeps, offers, migrations int
	homings                            int
	yields                             map[yield]int
}

func newModel(t *testing.T, ranks int, settings ...param.Setting) *model {
	params, _, err := param.Resolve(settings...)
	require.NoError(t, err)
	return &model{policy: newPolicy(params, ranks, 1), now: time.Hour}
}

// waits makes count waits, each for a message that comes after delay, and returns what they did.
func (m *model) waits(count int, delay time.Duration) tally {
	m.tally = tally{yields: map[yield]int{}}
	for range count {
		m.wait(delay)
	}
	return m.tally
}

func (m *model) wait(delay time.Duration) {
	start, arrival := m.now, m.now+delay
	r := round{first: true, polls: 1}
	if m.patient() {
		r.polls = m.polls(roundTime)
	}
	m.goroutines.began()
	m.firstYieldAfter = -1
	for {
		took := min(time.Duration(r.polls)*fakePoll, max(arrival-m.now, 0))
		m.now, m.spun = m.now+took, m.spun+took
		if m.now >= arrival {
			return
		}
		r.end = m.now
		s := m.next(r)
		if s.sleep {
			m.sleeps++
			m.now = arrival
			m.woke(m.now)
			return
		}
		if s.yield != noYield && m.firstYieldAfter < 0 {
			m.firstYieldAfter = m.now - start
		}
		r = round{polls: m.paused(m.pause(s))}
	}
}

func (m *model) pause(s step) pause {
	seen := pause{step: s}
	if s.sweep {
		m.sweeps++
	}
	if s.yield != noYield {
		m.yields[s.yield]++
		seen.yielded = fakeYield + m.goroutinesTake
	}
	switch s.offer {
	case noOffer:
	case homing:
		m.homings++
	case migration:
		m.migrations++
	default:
		m.offers++
		seen.offered, seen.switched = fakeSyscall+m.threadsTake, m.threadsTake > 0
	}
	m.now += seen.yielded + seen.offered
	seen.end = m.now
	return seen
}

func TestAQuickReplyCostsNoPause(t *testing.T) {
	m := newModel(t, 2)
	m.waits(1, 50*us)
	m.waits(10, 200*time.Nanosecond)
	got := m.waits(1000, 200*time.Nanosecond)
	assert.Empty(t, got.yields)
	assert.Zero(t, got.offers+got.sleeps)
}

func TestWaitsThatSpunInVainYieldFirstUntilRepliesAreQuick(t *testing.T) {
	m := newModel(t, 2)
	assert.Greater(t, m.waits(1, 5*us).firstYieldAfter, roundTime/2)
	m.waits(100, 5*us)
	late := 0
	for range 2000 {
		if m.waits(1, 5*us).firstYieldAfter > fakePoll {
			late++
		}
	}
	assert.Less(t, late, 10)
	assert.Positive(t, late, "it never tries spinning again")

	m.waits(2*mostEager, 200*time.Nanosecond)
	assert.Empty(t, m.waits(100, 200*time.Nanosecond).yields)
}

func TestWaitsStayEagerWhileTheirYieldsLetGoroutinesRun(t *testing.T) {
	m := newModel(t, 2)
	m.goroutinesTake = 3 * us
	m.waits(100, 4*us)
	got := m.waits(1000, 4*us)
	assert.LessOrEqual(t, got.firstYieldAfter, fakePoll)
	assert.Greater(t, got.yields[yieldGlobal], 900, "Go's idle thread is woken between messages")
}

func TestAPollerYieldsRatherThanSleepsOnceItHasReadiedAGoroutine(t *testing.T) {
	for _, mode := range []string{"adaptive", "spin", "park"} {
		m := newModel(t, 2, param.Setting{Name: "wait", Value: mode})
		s := m.next(round{end: m.now, polls: 1, first: true, worked: true, readied: true})
		assert.False(t, s.sleep, mode)
		assert.NotEqual(t, noYield, s.yield, mode)
	}
}

func TestAnIdlePollerWithOnePServesTheGlobalQueueAndSweeps(t *testing.T) {
	m := newModel(t, 2)
	m.goroutines.soleP = true
	got := m.waits(1, 150*us)
	assert.Greater(t, got.yields[yieldGlobal], int(150*us/(2*roundTime)))
	assert.InDelta(t, 150*us/sweepTime, got.sweeps, 4)
}

func TestAPollerThatNeverSleepsHasGoRunTheTimersOfIdlePs(t *testing.T) {
	m := newModel(t, 2, param.Setting{Name: "wait", Value: "spin"})
	assert.InDelta(t, 100, m.waits(1, 100*timerPatience).yields[yieldGlobal], 2)
}

func TestABusyPollerOffersItsProcessorUnlessItHandsMessagesOn(t *testing.T) {
	afterBusyTurn := func(m *model) offer {
		m.now += 2 * busyTime
		return m.next(round{end: m.now, polls: 1, first: true}).offer
	}
	m := newModel(t, 2)
	m.waits(100, 200*time.Nanosecond)
	assert.Equal(t, plainOffer, afterBusyTurn(m))

	m.goroutinesTake = 3 * us
	m.waits(2*mostEager, 4*us)
	assert.Equal(t, noOffer, afterBusyTurn(m))
}

func TestSpinningLastsOnlyWhileItPays(t *testing.T) {
	m := newModel(t, 2)
	assert.Zero(t, m.waits(100, 150*us).sleeps)

	first := m.waits(1, ms)
	assert.Equal(t, 1, first.sleeps)
	assert.InDelta(t, 200*us, first.spun, float64(50*us))

	m.waits(10, ms)
	sparse := m.waits(100, ms)
	assert.Equal(t, 100, sparse.sleeps)
	assert.Less(t, sparse.spun, 100*5*us)

	m.waits(10, 150*us)
	assert.Zero(t, m.waits(100, 150*us).sleeps)
}

func TestSpinningCoversTheShortGapsBetweenBursts(t *testing.T) {
	m := newModel(t, 2)
	for burst := range 20 {
		long, short := m.waits(1, 5*ms), m.waits(2, 20*us)
		if burst > 2 {
			assert.Less(t, long.spun, 60*us)
			assert.Zero(t, short.sleeps)
		}
	}
}

func TestTheModes(t *testing.T) {
	spin := newModel(t, 2, param.Setting{Name: "wait", Value: "spin"})
	spin.threadsTake = 5 * ms
	got := spin.waits(10, 10*ms)
	assert.Zero(t, got.sleeps+got.offers+got.migrations)
	assert.NotEmpty(t, got.yields)

	got = newModel(t, 2, param.Setting{Name: "wait", Value: "park"}).waits(10, us)
	assert.Equal(t, 10, got.sleeps)
	assert.Equal(t, 10*fakePoll, got.spun)

	long := newModel(t, 2, param.Setting{Name: "spin_time", Value: "20ms"})
	assert.Zero(t, long.waits(20, 10*ms).sleeps)
	assert.Equal(t, 1, long.waits(1, 30*ms).sleeps)
}

func TestRanksThatTakeTurnsOfferAfterEveryPoll(t *testing.T) {
	m := newModel(t, 8)
	m.threadsTake = 5 * us
	m.waits(10, 20*us)
	got := m.waits(1000, 20*us)
	assert.Less(t, got.spun, time.Duration(got.offers+100)*2*fakePoll)
	assert.Zero(t, got.sleeps)
	assert.Positive(t, got.migrations)
	assert.Less(t, got.migrations, 10, "migrations back off")

	m.threadsTake = 0
	m.waits(2*mostEager, us)
	assert.Zero(t, m.waits(100, us).offers)
}

func TestOnlyACrowdedRankThatHasAHomeReturnsThere(t *testing.T) {
	m := newModel(t, 8)
	m.threadsTake = 5 * us
	assert.Zero(t, m.waits(1000, 20*us).homings, "it has none")

	m.threads.hasHome = true
	start := m.now
	got := m.waits(1000, 20*us)
	assert.InDelta(t, int((m.now-start)/homingTime), got.homings, 1)

	m.threadsTake = 0
	m.waits(2*mostEager, us)
	assert.Zero(t, m.waits(1000, 20*us).homings, "it is alone")
}

func TestBesideAHogARankStopsReturningHome(t *testing.T) {
	m := newModel(t, 8)
	m.threads.hasHome, m.threadsTake = true, 3*ms
	require.Positive(t, m.waits(100, 50*us).sleeps)
	assert.Less(t, m.waits(100_000, 50*us).homings, 50)
}

func TestTwoRanksSeldomMigrateAtTheSameTurn(t *testing.T) {
	same := 0
	for seed := range uint64(100) {
		a, b := newThreads(2, 2*seed), newThreads(2, 2*seed+1)
		a.planMigration()
		b.planMigration()
		if a.migrateAt == b.migrateAt {
			same++
		}
	}
	assert.Less(t, same, 15)
}

func TestBesideAHogAPollerSleepsAndLaterTriesAgain(t *testing.T) {
	m := newModel(t, 2)
	m.threadsTake = 3 * ms
	start := m.now
	got := m.waits(100_000, 50*us)
	lost := time.Duration(got.offers) * m.threadsTake
	assert.Less(t, lost, (m.now-start)/50)
	assert.Greater(t, got.sleeps, 99_000)
	assert.Less(t, got.spun, (m.now-start)/3)

	m.threadsTake = 0
	m.now += longestFrugal
	assert.Zero(t, m.waits(100, 50*us).sleeps)
}

func TestTheJobsOwnRanksAreNotTakenForAHog(t *testing.T) {
	m := newModel(t, 32)
	for range 1000 {
		m.now += 200 * us // it computes, as each of the 15 others does
		m.threadsTake = 15 * 200 * us
		assert.Zero(t, m.waits(1, 3*ms).sleeps)
	}
}

func TestAQuotaThatStopsTheThreadEndsTheSpinning(t *testing.T) {
	m := newModel(t, 2)
	throttle := func() {
		m.waits(1, 50*us)
		m.now += 50 * ms
		m.next(round{end: m.now, polls: 100})
	}
	throttle()
	assert.Zero(t, m.waits(1000, 50*us).sleeps, "one stall may be an accident")
	throttle()
	assert.Equal(t, 1000, m.waits(1000, 50*us).sleeps)
}

func TestTheTurnsOfALockedGoroutineAreLonger(t *testing.T) {
	m := newModel(t, 2)
	m.goroutinesTake = 7 * us
	m.waits(3, 50*us)
	require.True(t, m.goroutines.suspectsLock(m.now))
	assert.False(t, m.goroutines.suspectsLock(m.now+ms), "the check is slow")
	free := m.polls(roundTime)
	m.goroutines.locked = true
	assert.InDelta(t, lockedFactor*free, m.polls(roundTime), lockedFactor)

	m.goroutinesTake = 0
	m.waits(1, 100*us)
	assert.False(t, m.goroutines.locked)
}

func TestEventsOfTheNetworkWaitOnlyForAnotherP(t *testing.T) {
	var g goroutines
	assert.False(t, g.network(ms, true))
	assert.False(t, g.network(ms+networkPatience/2, true))
	assert.True(t, g.network(ms+networkPatience, true))
	assert.False(t, g.network(2*ms, true))
	assert.False(t, g.network(3*ms, false))
	assert.False(t, g.network(4*ms, true))

	g = goroutines{soleP: true}
	assert.True(t, g.network(ms, true))
}

func TestWhateverCameBeforeAnIdlePollerSleepsWithinSpinTime(t *testing.T) {
	for seed := range uint64(200) {
		random := rand.New(rand.NewPCG(seed, 0))
		duration := func() time.Duration { return time.Duration(random.IntN(2)) << random.IntN(24) }
		m := newModel(t, 1+random.IntN(200))
		for range 20 {
			m.goroutinesTake, m.threadsTake, m.goroutines.soleP = duration(), duration(), random.IntN(2) == 0
			m.waits(1+random.IntN(20), duration())
		}
		m.goroutinesTake, m.threadsTake = duration(), duration()
		got := m.waits(1, time.Hour)
		require.Equal(t, 1, got.sleeps, "seed %d", seed)
		require.Less(t, got.spun, 210*us, "seed %d", seed)
	}
}
