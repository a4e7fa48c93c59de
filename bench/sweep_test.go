package bench

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/volley/volley"
	"github.com/volley/volley/bench/internal/pattern"
	"github.com/volley/volley/bench/report"
	"github.com/volley/volley/internal/sys/race"
	"github.com/volley/volley/internal/testing/testenv"
	"github.com/volley/volley/volleytest"
)

// A fakeClock moves only when a test moves it.
type fakeClock struct{ now, reads, steps atomic.Int64 }

// step moves the clock by an hour for each of three warm-up iterations, and by n units for timed iteration n.
func (c *fakeClock) step(unit time.Duration) {
	took := time.Hour
	if n := c.steps.Add(1) - 3; n > 0 {
		took = time.Duration(n) * unit
	}
	c.now.Add(int64(took))
}

func (c *fakeClock) read() time.Duration {
	c.reads.Add(1)
	return time.Duration(c.now.Load())
}

func realClock(int) func() time.Duration {
	start := time.Now()
	return func() time.Duration { return time.Since(start) }
}

// park keeps the ranks, which share this process and may outnumber its CPUs, from spinning.
var park = volley.WithParam("wait", "park")

// runInProcess runs b with a clock for each rank, and returns the rows, and the error that
// rank 0 gives after writing them.
func runInProcess(t *testing.T, b *Benchmark, ranks int, clock func(rank int) func() time.Duration) (rows []report.Row, err error) {
	t.Helper()
	var out strings.Builder
	b.format = report.JSON
	volleytest.Run(t, ranks, func(ctx context.Context, p *volley.Process) error {
		rank := p.World().Rank()
		// The ranks share one heap, and concurrent calls of runtime.GC spin while they wait for each other.
		result := b.method.run(ctx, &job{Benchmark: b, process: p, world: p.World(), out: &out, clock: clock(rank), gc: func() {}})
		if rank != 0 || out.Len() == 0 {
			return result
		}
		err = result
		return nil
	}, park)
	var run report.Run
	require.NoError(t, json.Unmarshal([]byte(out.String()), &run))
	return run.Rows, err
}

func TestFigures(t *testing.T) {
	const common = " -m 1000:1000 -x 3 -i 1000"
	// Timed iteration n, counting from 1, takes n µs: 500.5 µs on average.
	for _, c := range []struct {
		line  string
		ranks int
		want  map[string]float64
	}{
		{"latency", 2, map[string]float64{"latency": 250.25}},
		{"latency -c", 2, map[string]float64{"latency": 250.25}},
		{"latency_mt -t 3", 2, map[string]float64{"latency": 250.25}},
		{"multi_lat -z", 4, map[string]float64{"latency": 250.25, "p50": 250, "p99": 495, "p99.9": 499.5}},
		{"latency -z10,100", 2, map[string]float64{"latency": 250.25, "p10": 50, "p100": 500}},
		{"bw -W 4 -z", 2, map[string]float64{"bandwidth": 4000 / 500.5, "p50": 8, "p99": 4000. / 990, "p99.9": 4000. / 999}},
		{"bibw -W 4", 2, map[string]float64{"bandwidth": 8000 / 500.5}},
		{"mbw_mr -W 2", 6, map[string]float64{"bandwidth": 6000 / 500.5, "rate": 6e6 / 500.5}},
	} {
		t.Run(c.line, func(t *testing.T) {
			b, s := mustParse[*sweep](t, c.line+common)
			clocks, lead := make([]fakeClock, c.ranks), s.traffic.lead
			s.traffic.lead = func(w *worker, ctx context.Context, tag int) error {
				clocks[w.comm.Rank()].step(time.Microsecond)
				return lead(w, ctx, tag)
			}
			rows, err := runInProcess(t, b, c.ranks, func(rank int) func() time.Duration { return clocks[rank].read })
			require.NoError(t, err)
			require.Len(t, rows, 1)
			assert.InDeltaMapValues(t, c.want, rows[0].Values, 1e-6)
			if !s.check && s.tail == nil {
				assert.EqualValues(t, 2, clocks[0].reads.Load(), "clock reads")
			}
		})
	}
}

func TestGoroutinesShareTheIterations(t *testing.T) {
	for _, line := range []string{"-t 4:6 -i 50", "-t 3:1 -i 50 -z", "-t 5:5 -i 50 -c", "-t 64:2 -i 50"} {
		b, s := mustParse[*sweep](t, "latency_mt -m 8:8 -x 7 "+line)
		var steps atomic.Int64
		s.traffic.lead = func(w *worker, ctx context.Context, tag int) error {
			steps.Add(1)
			return w.ping(ctx, tag)
		}
		rows, err := runInProcess(t, b, 2, realClock)
		require.NoError(t, err, line)
		assert.EqualValues(t, 57, steps.Load(), line)
		assert.Positive(t, rows[0].Values["latency"], line)
	}
}

func TestCheckFindsWrongData(t *testing.T) {
	// Each fault changes one worker's messages just before they are sent, in its third iteration at size 2.
	faults := map[string]func(w *worker){
		"corrupt": func(w *worker) { w.send[len(w.send)-1][1] ^= 4 },
		"stale":   func(w *worker) { pattern.Of(w.comm.Rank(), 2, len(w.send)).Fill(w.send[0]) },
		"short":   func(w *worker) { w.send[0] = w.send[0][:1] },
	}
	for _, c := range []struct {
		name            string
		ranks, from, to int
	}{
		{"latency", 2, 0, 1}, {"latency", 2, 1, 0}, {"latency_mt -t 1", 2, 1, 0}, {"multi_lat", 4, 3, 1},
		{"bw -W 4", 2, 0, 1}, {"bibw -W 4", 2, 1, 0}, {"mbw_mr -W 4", 4, 1, 3},
	} {
		for name, fault := range faults {
			t.Run(fmt.Sprintf("%s/from %d/%s", c.name, c.from, name), func(t *testing.T) {
				b, s := mustParse[*sweep](t, c.name+" -c -m 4 -x 1 -i 2")
				steps := 0
				for _, original := range []*step{&s.traffic.lead, &s.traffic.follow} {
					next := *original
					*original = func(w *worker, ctx context.Context, tag int) error {
						if w.comm.Rank() == c.from {
							steps++
							if steps == 6 {
								fault(w)
							}
						}
						return next(w, ctx, tag)
					}
				}
				requireWrongData(t, b, c.ranks, fmt.Sprintf("rank %d got wrong data from rank %d: size 2, iteration 2,", c.to, c.from))
			})
		}
	}
}

func TestReceivesShareABufferOnlyIfNobodyLooks(t *testing.T) {
	for line, apart := range map[string]bool{"bw -W 2": race.Enabled, "bw -W 2 -c": true} {
		_, s := mustParse[*sweep](t, line)
		window := s.plan(false).recv.allocate(new(buffers), 8)
		assert.Equal(t, apart, &window[0][0] != &window[1][0], line)
	}
}

func TestOneFailingWorkerStopsTheOthers(t *testing.T) {
	broken := errors.New("broken")
	fail := func(*worker, context.Context, int) error { return broken }
	wait := func(_ *worker, ctx context.Context, _ int) error { <-ctx.Done(); return ctx.Err() }
	workers := []*worker{{index: 0, stride: 2, tags: 2, step: wait}, {index: 1, stride: 2, tags: 2, step: fail}}
	ctx := testenv.Watchdog(t)
	require.ErrorIs(t, runAll(ctx, workers, rounds{2, 2}), broken)
	require.NoError(t, ctx.Err())
}

func TestTimedLoopsDoNotAllocate(t *testing.T) {
	r := rounds{0, 200}
	for _, line := range []string{"latency", "latency -z", "latency -c", "bw -W 8", "bibw -W 8 -c -z"} {
		t.Run(line, func(t *testing.T) {
			_, s := mustParse[*sweep](t, line+" -m 8")
			assertLoopsDoNotAllocate(t, r, func(ctx context.Context, j *job) func() error {
				w := s.newWorkers(j)[0]
				w.prepare(8, r)
				return func() error {
					w.Samples = w.Samples[:0]
					return w.run(ctx, r)
				}
			})
		})
	}
}

// assertLoopsDoNotAllocate runs a loop of r iterations on each of two ranks.
func assertLoopsDoNotAllocate(t *testing.T, r rounds, newLoop func(context.Context, *job) func() error) {
	t.Helper()
	const runs = 5
	ctx, ranks := testenv.Watchdog(t), volleytest.New(t, 2, park)
	loopOf := func(rank int) func() {
		loop := newLoop(ctx, &job{world: ranks.Process(rank).World(), clock: realClock(rank)})
		return func() { assert.NoError(t, loop()) }
	}
	lead, follow := loopOf(0), loopOf(1)
	var following sync.WaitGroup
	following.Go(func() {
		for range runs + 1 { // AllocsPerRun warms up with one more
			follow()
		}
	})
	// The library's pools may still grow now and then, but not with the iterations.
	assert.Less(t, testing.AllocsPerRun(runs, lead), float64(r.timed)/20)
	following.Wait()
}

// requireWrongData checks that b, at three sizes, finds wrong data at the second only, and names it.
func requireWrongData(t *testing.T, b *Benchmark, ranks int, want string) {
	t.Helper()
	rows, err := runInProcess(t, b, ranks, realClock)
	require.ErrorContains(t, err, want)
	require.Len(t, rows, 3)
	assert.Equal(t, []report.Verdict{report.Pass, report.Fail, report.Pass}, []report.Verdict{rows[0].Check, rows[1].Check, rows[2].Check})
}

func TestOneSidedFiguresCountEachAccessOnce(t *testing.T) {
	for line, want := range map[string]map[string]float64{
		"put_latency -m 1000:1000":  {"latency": 1000},
		"fop_latency":               {"latency": 1000},
		"get_bw -m 1000:1000 -W 16": {"bandwidth": 16},
	} {
		b, _ := mustParse[*sweep](t, line+" -i 1000")
		rows, err := runInProcess(t, b, 2, func(int) func() time.Duration {
			var now time.Duration
			return func() time.Duration { now += time.Second; return now }
		})
		require.NoError(t, err)
		assert.InDeltaMapValues(t, want, rows[0].Values, 1e-6, line)
	}
}
