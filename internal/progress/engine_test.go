package progress

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"runtime"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"
	"golang.org/x/sys/unix"

	"github.com/volley/volley/internal/param"
	"github.com/volley/volley/internal/testing/testenv"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// A mailbox is a source that is as lazy as the contract allows: only a sweep sees its letters, and
// it signals its descriptor only while armed.
type mailbox struct {
	engine      *Engine
	read, write *os.File
	prompt      bool // any poll sees its letters after all; guarded by the engine's lock

	mu      sync.Mutex
	letters []func()
	armed   bool
	knocked bool
	polls   int
	sweeps  int
}

func newMailbox(t *testing.T, settings ...param.Setting) *mailbox {
	params, _, err := param.Resolve(settings...)
	require.NoError(t, err)
	m := &mailbox{}
	m.read, m.write, err = os.Pipe()
	require.NoError(t, err)
	m.engine, err = New(params, 2)
	require.NoError(t, err)
	m.engine.Start(m, []int{int(m.read.Fd())})
	t.Cleanup(func() {
		m.engine.Stop()
		m.mu.Lock()
		defer m.mu.Unlock()
		m.armed = false // a timer may yet post
		m.read.Close()
		m.write.Close()
	})
	return m
}

func (m *mailbox) post(letter func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.letters = append(m.letters, letter)
	if m.armed && !m.knocked {
		m.knocked = true
		_, _ = unix.Write(int(m.write.Fd()), []byte{0})
	}
}

func (m *mailbox) Poll(sweep bool) (work int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.armed, m.polls = false, m.polls+1
	if sweep {
		m.sweeps++
	}
	if !sweep && !m.prompt {
		return 0
	}
	if m.knocked {
		m.knocked = false
		_, _ = m.read.Read(make([]byte, 1))
	}
	for _, letter := range m.letters {
		letter()
	}
	work, m.letters = len(m.letters), nil
	return work
}

func (m *mailbox) Arm() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.armed = len(m.letters) == 0
	return m.armed
}

func (m *mailbox) state() (armed bool, polls int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.armed, m.polls
}

// await waits for a letter that is posted after delay, and reports whether it came.
func (m *mailbox) await(ctx context.Context, delay time.Duration) (arrived bool) {
	e := m.engine
	e.Lock()
	defer e.Unlock()
	w := e.NewWaiter()
	w.Expect()
	var came bool
	timer := time.AfterFunc(delay, func() {
		m.post(func() {
			if w != nil {
				came = true
				e.Signal(w)
			}
		})
	})
	e.Wait(ctx, w)
	timer.Stop()
	w = nil
	return came
}

func TestNoWakeUpIsLost(t *testing.T) {
	onEngines(t, func(t *testing.T, m *mailbox) {
		ctx := testenv.Watchdog(t)
		for _, prompt := range []bool{false, true} {
			m.engine.Do(func() { m.prompt = prompt })
			for _, count := range []uint64{1, 8} {
				var waiters sync.WaitGroup
				for seed := range count {
					waiters.Go(func() { waitInEveryWay(ctx, t, m, rand.New(rand.NewPCG(seed, 0))) })
				}
				waiters.Wait()
			}
		}
		m.engine.Do(func() { assert.Zero(t, m.engine.released+m.engine.dependents) })
	})
}

func waitInEveryWay(ctx context.Context, t *testing.T, m *mailbox, random *rand.Rand) {
	e := m.engine
	for range 300 {
		delay := time.Duration(random.IntN(200)) * time.Microsecond
		switch random.IntN(4) {
		case 0:
			assert.True(t, m.await(ctx, delay))
		case 1:
			brief, cancel := context.WithTimeout(ctx, time.Duration(random.IntN(200))*time.Microsecond)
			assert.True(t, m.await(brief, delay) || brief.Err() != nil)
			cancel()
		case 2:
			done := make(chan struct{})
			e.Lock()
			e.Watch()
			e.Unlock()
			m.post(func() {
				e.Unwatch()
				close(done)
			})
			<-done
		default:
			e.Lock()
			e.Poll()
			e.Unlock()
		}
	}
}

func TestBackgroundTakesOverAndThenSleeps(t *testing.T) {
	ctx := testenv.Watchdog(t)
	m := newMailbox(t)
	for range 20 {
		require.True(t, m.await(ctx, 0))
		done := make(chan struct{})
		m.post(func() { close(done) }) // nobody waits for this one
		<-done
	}
	go m.await(ctx, time.Hour)
	require.Eventually(t, func() bool {
		_, before := m.state()
		time.Sleep(50 * time.Millisecond)
		armed, after := m.state()
		return armed && before == after
	}, testenv.Patience, time.Millisecond, "an idle engine keeps polling")
}

func TestParkingDoesNotAllocate(t *testing.T) {
	ctx := testenv.Watchdog(t)
	m := newMailbox(t, param.Setting{Name: "wait", Value: "park"})
	e, waiters := m.engine, make(chan *Waiter)
	defer close(waiters)
	go func() {
		for w := range waiters {
			e.Lock()
			for !w.parked {
				e.Unlock()
				runtime.Gosched()
				e.Lock()
			}
			e.Signal(w)
			e.Unlock()
		}
	}()
	assert.Zero(t, testing.AllocsPerRun(200, func() {
		e.Lock()
		w := e.NewWaiter()
		w.Expect()
		waiters <- w
		e.Wait(ctx, w)
		e.Unlock()
	}))
}

// A chore is a source that has work for every poll of one waiter. It has none for the background goroutine, which polls
// whenever that waiter lets go of the lock.
type chore struct {
	engine *Engine
	waiter *Waiter
	polls  int // the waiter's
}

func (c *chore) Arm() bool { return true }

func (c *chore) Poll(bool) (work int) {
	if c.waiter == nil || c.engine.newest != c.waiter {
		return 0
	}
	c.polls++
	return 1
}

func TestOtherWorkDoesNotKeepAWaitPastItsContext(t *testing.T) {
	testenv.Watchdog(t)
	e := newMailbox(t).engine
	c := &chore{engine: e}
	e.Start(c, nil)

	e.Lock()
	defer e.Unlock()
	e.disarm()
	e.roundPolls, e.untilPause = 1000, 1000
	require.True(t, e.Patient(), "the wait begins with a long round")
	c.waiter = e.NewWaiter()
	c.waiter.Expect()
	e.Wait(testenv.Ended(), c.waiter)
	assert.Equal(t, 1, c.polls)
}

// onEngines runs test with each mode, and with one P and several.
func onEngines(t *testing.T, test func(t *testing.T, m *mailbox)) {
	for _, mode := range []string{"adaptive", "park", "spin"} {
		for _, procs := range []int{1, 4} {
			t.Run(fmt.Sprintf("%s on %d", mode, procs), func(t *testing.T) {
				defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(procs))
				test(t, newMailbox(t, param.Setting{Name: "wait", Value: mode}, param.Setting{Name: "spin_time", Value: "20us"}))
			})
		}
	}
}

func TestWorkThatIsLeftBesideAPausedPollerIsDone(t *testing.T) {
	testenv.Watchdog(t)
	m := newMailbox(t)
	e, done := m.engine, make(chan struct{})
	e.Lock()
	e.pollers++ // it is in a pause, and will find the transports armed by another
	e.sleep()
	for e.woken.Load() || !e.armed {
		e.Unlock()
		runtime.Gosched()
		e.Lock()
		e.sleep()
	}
	m.mu.Lock()
	m.letters = append(m.letters, func() { close(done) }) // with no knock, like a send that has been queued
	m.mu.Unlock()
	e.Expedite()
	e.pollers--
	e.Unlock()
	<-done
}

type job struct{ run, finish func() }

func (j job) Run()    { j.run() }
func (j job) Finish() { j.finish() }

func TestAJobHoldsUpNobody(t *testing.T) {
	onEngines(t, func(t *testing.T, m *mailbox) {
		ctx, e := testenv.Watchdog(t), m.engine
		running, resume, finished := make(chan struct{}), make(chan struct{}), make(chan bool)
		m.post(func() {
			e.Offload(job{
				run:    func() { close(running); <-resume },
				finish: func() { finished <- !e.TryLock() },
			})
		})
		<-running
		e.Do(func() { m.prompt = true })
		e.Lock()
		w := e.NewWaiter()
		w.Expect()
		m.post(func() { e.Signal(w) })
		e.Wait(ctx, w)
		e.Unlock()
		require.NoError(t, ctx.Err())
		close(resume)
		assert.True(t, <-finished, "Finish has the lock")
	})
}

func TestAPollerThatComesBackToArmedTransportsLeavesThemWatched(t *testing.T) {
	testenv.Watchdog(t)
	m := newMailbox(t)
	e, armed, done := m.engine, make(chan struct{}), make(chan struct{})
	m.post(func() {
		e.Offload(job{run: func() {}, finish: func() { // it does what others might have done while it ran
			e.sleep()
			e.Readied()
			e.policy.sweptAt = -time.Hour
			close(armed)
		}})
	})
	<-armed
	for paused := true; paused; runtime.Gosched() {
		e.Lock()
		paused = e.pollers > 0
		e.Unlock()
	}
	m.post(func() { close(done) })
	<-done
}

// With one P and a poller that never sleeps, only the poller can let Go see the pipe in less than sysmon's 10 ms. A round
// trip takes a few sweeps then, and hundreds otherwise.
func TestAPollerLetsGoPollTheNetwork(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	ctx, stop := context.WithCancel(testenv.Watchdog(t))
	m := newMailbox(t, param.Setting{Name: "wait", Value: "spin"})
	var poller sync.WaitGroup
	poller.Go(func() { m.await(ctx, time.Hour) })
	defer poller.Wait()
	defer stop()
	read, write, err := os.Pipe()
	require.NoError(t, err)
	defer read.Close()
	defer write.Close()

	const trips = 100
	m.mu.Lock()
	m.sweeps = 0
	m.mu.Unlock()
	for range trips {
		m.post(func() { _, _ = write.Write([]byte{0}) })
		_, err := read.Read(make([]byte, 1))
		require.NoError(t, err)
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	assert.Less(t, m.sweeps, 10*trips)
}

// The waiter runs while the background goroutine has disarmed the transports, and has yet to shut the watchSet.
func TestAWokenWaiterMayChangeTheDescriptors(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	ctx := testenv.Watchdog(t)
	park := param.Setting{Name: "wait", Value: "park"}
	m, other := newMailbox(t, park), newMailbox(t, park)
	other.engine.Start(noSource{}, nil)
	next := &mailbox{engine: m.engine, read: other.read, write: other.write, prompt: true}
	m.engine.Do(func() { m.prompt = true })
	defer m.engine.Start(noSource{}, nil) // before the other's pipe closes
	for range 10 {
		require.True(t, m.await(ctx, time.Millisecond))
		m, next = next, m
		m.engine.Start(m, []int{int(m.read.Fd())})
	}
}
