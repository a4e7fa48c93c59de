package load

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const us, ms = time.Microsecond, time.Millisecond

func sleep(ctx context.Context, until time.Time, _ *atomic.Int32) {
	select {
	case <-time.After(time.Until(until)):
	case <-ctx.Done():
	}
}

// A server takes its service time for each call, and answers none from stallFrom until stallTo.
type server struct {
	service, stallFrom, stallTo time.Duration
	err, wrong                  error

	start time.Time
	calls atomic.Int32
}

func (s *server) Prepare()     {}
func (s *server) Check() error { return s.wrong }

func (s *server) Call(ctx context.Context) error {
	s.calls.Add(1)
	at := time.Since(s.start)
	if at >= s.stallFrom && at < s.stallTo {
		at = s.stallTo
	}
	sleep(ctx, s.start.Add(at+s.service), nil)
	return errors.Join(s.err, ctx.Err())
}

// generate runs on a fake clock. By default the load lasts a second, in one process, with a timeout of a second.
func generate(t *testing.T, rate, callers int, s *server, adjust ...func(*Generator)) (result *Result) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		g := Generator{Schedule: Schedule{Rate: rate, Duration: time.Second, Shares: 1}, Timeout: time.Second, Wait: sleep}
		for _, f := range adjust {
			f(&g)
		}
		s.start = time.Now()
		var err error
		result, err = g.Run(t.Context(), slices.Repeat([]Caller{s}, callers))
		require.NoError(t, err)
	})
	return result
}

func TestAServerThatKeepsUpShowsItsServiceTime(t *testing.T) {
	for _, c := range []struct {
		callers int
		service time.Duration
	}{{1, 10 * us}, {8, 10 * us}, {8, 4500 * us}} {
		r := generate(t, 1000, c.callers, &server{service: c.service})
		assert.Equal(t, 1000, r.Latency.Total)
		assert.Equal(t, []time.Duration{c.service, c.service}, []time.Duration{r.Latency.Percentile(1), r.Latency.Max})
		assert.Zero(t, r.Lag.Max)
		assert.Zero(t, r.Failed)
		assert.InEpsilon(t, 1000, r.Rate(), 0.005)
	}
}

func TestAStallShowsInEveryCallThatWasDueInIt(t *testing.T) {
	for _, callers := range []int{1, 4, 256} {
		r := generate(t, 1000, callers, &server{service: us, stallFrom: 400 * ms, stallTo: 600 * ms})
		assert.Equal(t, 1000, r.Latency.Total)
		assert.Equal(t, 200*ms+us, r.Latency.Max)
		for permille, want := range map[int]time.Duration{500: us, 900: 100 * ms, 990: 190 * ms, 999: 199 * ms} {
			assert.InEpsilon(t, want, r.Latency.Percentile(permille), 0.01, "%d callers, %d permille", callers, permille)
		}
		assert.LessOrEqual(t, r.Lag.Max, watchPeriod, "free callers go on calling")
		assert.InDelta(t, 1000, r.Rate(), 0)
	}
}

func TestAClosedLoopCountsAStallOnce(t *testing.T) {
	r := generate(t, 0, 2, &server{service: ms, stallFrom: 400 * ms, stallTo: 600 * ms})
	assert.Equal(t, 1600, r.Latency.Total)
	assert.InEpsilon(t, ms, r.Latency.Percentile(990), 0.01)
	assert.Equal(t, 201*ms, r.Latency.Max)
	assert.InDelta(t, 1600, r.Rate(), 0)
}

func TestASlowServerLowersTheRateAndBuildsAQueue(t *testing.T) {
	r := generate(t, 1000, 1, &server{service: 1500 * us})
	assert.Equal(t, []int{1000, 0}, []int{r.Latency.Total, r.Failed})
	assert.InDelta(t, 666.7, r.Rate(), 0.1)
	assert.Equal(t, 501*ms, r.Latency.Max)
	assert.Zero(t, r.Lag.Max, "waiting for a caller is not the generator's error")
}

func TestCallsThatNeverStartAreCounted(t *testing.T) {
	for _, rate := range []int{1000, 1_000_000_000} {
		s := &server{stallTo: time.Hour}
		r := generate(t, rate, 3, s)
		assert.EqualValues(t, 3, s.calls.Load())
		assert.Equal(t, []int{rate, rate}, []int{r.Latency.Total, r.Failed})
		assert.InEpsilon(t, 1500*ms, r.Latency.Percentile(500), 0.01)
		assert.Equal(t, 2*time.Second, r.Latency.Max)
		assert.Zero(t, r.Rate())
		assert.Contains(t, r.Error, "deadline exceeded")
	}
}

func TestQuickFailuresDoNotImproveThePercentiles(t *testing.T) {
	bad := errors.New("bad")
	for wrong, s := range map[string]*server{"": {err: bad}, "bad": {wrong: bad}} {
		r := generate(t, 100, 1, s)
		assert.Equal(t, 100, r.Failed)
		assert.Equal(t, time.Second, r.Latency.Percentile(1))
		assert.Equal(t, []string{"bad", wrong}, []string{r.Error, r.Wrong})
	}
}

func TestLateWakingIsCountedAndShown(t *testing.T) {
	r := generate(t, 100, 1, &server{service: 10 * us}, func(g *Generator) {
		g.Wait = func(ctx context.Context, until time.Time, _ *atomic.Int32) { sleep(ctx, until.Add(50*us), nil) }
	})
	assert.Equal(t, []time.Duration{60 * us, 50 * us}, []time.Duration{r.Latency.Max, r.Lag.Max})
}

func TestProcessesShareTheRate(t *testing.T) {
	for _, rate := range []int{2, 100} {
		var total Result
		for share := range 3 {
			total.Merge(generate(t, rate, 2, &server{service: us}, func(g *Generator) { g.Share, g.Shares = share, 3 }))
		}
		assert.Equal(t, rate, total.Latency.Total)
		assert.InDelta(t, rate, total.Rate(), 0)
	}
}

func TestARunEndsWithItsContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		s := &server{start: time.Now()}
		_, err := Generator{Schedule: Schedule{Rate: 10, Duration: time.Hour, Shares: 1}, Wait: sleep}.Run(ctx, []Caller{s, s})
		assert.ErrorIs(t, err, context.DeadlineExceeded)
		assert.Equal(t, time.Second, time.Since(s.start))
	})
}

func TestTheScheduleDoesNotDrift(t *testing.T) {
	const day = 24 * time.Hour
	for _, rate := range []int{1, 3, 333_333, 999_999_999} {
		s := Schedule{Rate: rate, Shares: 1}
		assert.Equal(t, day, s.due(rate*86400))
		s.Share, s.Shares = 2, 7
		for _, k := range []int{0, 1, 5, rate * 1000} {
			assert.Equal(t, []int{k, k + 1}, []int{s.before(s.due(k)), s.before(s.due(k) + 1)})
		}
	}
}
