package bench

import (
	"context"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var withData = []string{"bcast", "reduce", "allreduce", "gather", "scatter", "allgather", "alltoall", "reduce_scatter"}

func TestCollectiveSizes(t *testing.T) {
	for line, want := range map[string][2]int{
		"barrier":             {0, 0},
		"bcast":               {1, 1 << 20},
		"bcast -m 0:":         {0, 1 << 20},
		"allreduce":           {4, 1 << 20},
		"allreduce -m 0:9":    {4, 8},
		"reduce -m 9:50":      {12, 48},
		"allreduce -M 1k":     {4, 1024},
		"alltoall -M 1k":      {1, 128},
		"gather -M 1k":        {1, 128},
		"scatter -m 64 -M 1k": {1, 64},
	} {
		_, c := mustParse[*collective](t, line)
		assert.Equal(t, want, [2]int{c.sizesFor(5).least, c.sizesFor(5).largest()}, line)
	}
	_, c := mustParse[*collective](t, "bcast")
	assert.Equal(t, []rounds{{100, 1000}, {10, 100}}, []rounds{c.roundsFor(8192), c.roundsFor(8193)})
}

func TestCollectiveFigures(t *testing.T) {
	// At rank r of 3, timed iteration n takes n(r+1) µs.
	want := map[string]float64{"latency": 101, "min": 50.5, "max": 151.5, "p50": 100, "p99": 198, "p99.9": 200}
	for _, line := range []string{"barrier", "allreduce -m 8:8", "gather -m 8:8 -c"} {
		b, c := mustParse[*collective](t, line+" -f -z -x 3 -i 100")
		clocks, call := make([]fakeClock, 3), c.call
		c.call = func(ctx context.Context, m *member) error {
			clocks[m.comm.Rank()].step(time.Duration(m.comm.Rank()+1) * time.Microsecond)
			return call(ctx, m)
		}
		rows, err := runInProcess(t, b, 3, func(rank int) func() time.Duration { return clocks[rank].read })
		require.NoError(t, err, line)
		require.Len(t, rows, 1, line)
		assert.InDeltaMapValues(t, want, rows[0].Values, 1e-6, line)
		assert.Equal(t, line == "barrier", rows[0].Size == nil, line)
	}
}

func TestCheckFindsWrongCollectiveData(t *testing.T) {
	// Each fault takes the place of every rank's call, in the third iteration at size 16.
	type call = func(context.Context, *member) error
	faults := map[string]func(ctx context.Context, m *member, next call) error{
		"lost": func(context.Context, *member, call) error { return nil },
		"stale": func(ctx context.Context, m *member, next call) error {
			m.load(1)
			return next(ctx, m)
		},
		"corrupt": func(ctx context.Context, m *member, next call) error {
			if m.comm.Rank() == root {
				m.send[len(m.send)-1] ^= 4
			}
			return next(ctx, m)
		},
		"misplaced": func(ctx context.Context, m *member, next call) error {
			half := len(m.send) / 2
			copy(m.send, slices.Concat(m.send[half:], m.send[:half]))
			return next(ctx, m)
		},
	}
	for _, name := range withData {
		for kind, fault := range faults {
			t.Run(name+"/"+kind, func(t *testing.T) {
				b, c := mustParse[*collective](t, name+" -c -m 8:32 -x 1 -i 2")
				steps, next := make([]int, 3), c.call
				c.call = func(ctx context.Context, m *member) error {
					steps[m.comm.Rank()]++
					if steps[m.comm.Rank()] == 6 {
						return fault(ctx, m, next)
					}
					return next(ctx, m)
				}
				requireWrongData(t, b, 3, ": size 16, iteration 2,")
			})
		}
	}
}

func TestCollectiveLoopsDoNotAllocate(t *testing.T) {
	r := rounds{0, 200}
	for _, name := range withData {
		t.Run(name, func(t *testing.T) {
			_, c := mustParse[*collective](t, name+" -m 8 -c -z")
			assertLoopsDoNotAllocate(t, r, func(ctx context.Context, j *job) func() error {
				m := c.newMember(j)
				m.prepare(8, r)
				return func() error {
					m.Samples = m.Samples[:0]
					return m.iterate(ctx, r)
				}
			})
		})
	}
}
