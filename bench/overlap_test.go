package bench

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestOverlapFigures(t *testing.T) {
	// A clock read takes 1 µs. With no computing, an iteration at rank r takes 50 + 100r µs. With it, the wait takes the
	// case's time, and the two clock reads around the computing are exposed too.
	for wait, want := range map[time.Duration]map[string]float64{
		23:  {"pure_comm": 100, "compute": 100, "init": 1, "wait": 24, "overall": 125, "p50": 125, "overlap": 75},
		198: {"pure_comm": 100, "compute": 100, "init": 1, "wait": 199, "overall": 300, "p50": 300, "overlap": 0},
	} {
		b, o := mustParse[*overlap](t, "iallreduce -m 4:8 -f -z50 -x 2 -i 5")
		clocks, call := make([]time.Duration, 2), o.call
		o.call = func(ctx context.Context, m *member) error {
			err, rank := call(ctx, m), m.comm.Rank()
			took := wait
			if m.work == 0 {
				took = time.Duration(49 + 100*rank)
			}
			clocks[rank] += took * time.Microsecond
			return err
		}
		rows, err := runInProcess(t, b, 2, func(rank int) func() time.Duration {
			return func() time.Duration {
				clocks[rank] += time.Microsecond
				return clocks[rank]
			}
		})
		require.NoError(t, err)
		require.Len(t, rows, 2)
		for _, row := range rows {
			assert.InDeltaMapValues(t, want, row.Values, 1e-6)
		}
	}
}

func TestCheckCoversBothPassesOfAnOverlap(t *testing.T) {
	for _, computing := range []bool{false, true} {
		b, o := mustParse[*overlap](t, "ibcast -c -m 8:32 -x 1 -i 2")
		call := o.call
		o.call = func(ctx context.Context, m *member) error {
			if m.size == 16 && m.comm.Rank() == root && computing == (m.work > 0) {
				m.send[3] ^= 1
			}
			return call(ctx, m)
		}
		requireWrongData(t, b, 3, ": size 16, iteration 0, byte 3")
	}
}
