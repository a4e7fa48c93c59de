package bench

import (
	"context"
	"runtime"
	"runtime/metrics"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/volley/volley/internal/testing/testenv"
)

func TestOnlyALiveContextCanBeCancelled(t *testing.T) {
	for _, live := range []bool{false, true} {
		ctx, stop := (&conditions{liveContext: live}).apply(context.Background())
		assert.Equal(t, live, ctx.Done() != nil)
		stop()
	}
}

func TestTheCollectorIsKeptBusyWithALiveHeap(t *testing.T) {
	const heap = 16 << 20
	_, stop := (&conditions{heap: heap}).apply(context.Background())
	defer stop()
	samples := []metrics.Sample{{Name: "/gc/cycles/forced:gc-cycles"}, {Name: "/gc/heap/live:bytes"}}
	metrics.Read(samples)
	for ctx, first := testenv.Watchdog(t), samples[0].Value.Uint64(); samples[0].Value.Uint64() < first+3; metrics.Read(samples) {
		require.NoError(t, ctx.Err())
		runtime.Gosched()
	}
	assert.GreaterOrEqual(t, samples[1].Value.Uint64(), uint64(heap))
}

func TestEachIterationFollowsASilence(t *testing.T) {
	b, s := mustParse[*sweep](t, "latency -m 8:8 --silence 2ms -i 5")
	var last time.Time
	s.traffic.lead = func(w *worker, ctx context.Context, tag int) error {
		assert.GreaterOrEqual(t, time.Since(last), 2*time.Millisecond)
		defer func() { last = time.Now() }()
		return w.ping(ctx, tag)
	}
	rows, err := runInProcess(t, b, 2, realClock)
	require.NoError(t, err)
	assert.Equal(t, rounds{silentRounds.warmup, 5}, rounds{rows[0].Warmup, rows[0].Iterations})
}

func TestTheSocketIsTimedApart(t *testing.T) {
	b, s := mustParse[*sweep](t, "latency -m 8:8 --socket -z -c -x 1 -i 4")
	// Every reading of the clock moves it by 2 µs, and each of volley's round trips by 10 more.
	var now atomic.Int64
	s.traffic.lead = func(w *worker, ctx context.Context, tag int) error {
		now.Add(int64(10 * time.Microsecond))
		return w.ping(ctx, tag)
	}
	rows, err := runInProcess(t, b, 2, func(rank int) func() time.Duration {
		if rank != 0 {
			return realClock(rank)
		}
		return func() time.Duration { return time.Duration(now.Add(int64(2 * time.Microsecond))) }
	})
	require.NoError(t, err)
	assert.InDeltaMapValues(t, map[string]float64{
		"latency": 6, "p50": 6, "p99": 6, "p99.9": 6, "socket": 1, "socket_p50": 1, "socket_p99": 1, "socket_p99.9": 1,
	}, rows[0].Values, 1e-6)
}
