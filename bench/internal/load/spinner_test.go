package load

import (
	"context"
	"os"
	"runtime"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func newSpinner(t testing.TB) *Spinner {
	s, err := NewSpinner()
	require.NoError(t, err)
	t.Cleanup(s.Close)
	return s
}

func TestASpinnerIsEarlyOnlyIfItsContextEnds(t *testing.T) {
	s := newSpinner(t)
	var inFlight atomic.Int32
	for range 2 {
		for _, d := range []time.Duration{0, us, 100 * us, 3 * ms} {
			until := time.Now().Add(d)
			s.Wait(t.Context(), until, &inFlight)
			assert.False(t, time.Now().Before(until))
		}
		inFlight.Add(1)
	}
	ctx, cancel := context.WithCancel(t.Context())
	go cancel()
	s.Wait(ctx, time.Now().Add(time.Hour), &inFlight)
	assert.Error(t, ctx.Err())
}

// Left to Go's own check every 10 ms, a trip would take thousands of turns.
func TestGivingWayWakesAGoroutineThatWaitsForTheNetwork(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	s := newSpinner(t)
	read, write, err := os.Pipe()
	require.NoError(t, err)
	defer read.Close()
	defer write.Close()
	var received atomic.Int32
	go func() {
		for _, err := read.Read([]byte{0}); err == nil; _, err = read.Read([]byte{0}) {
			received.Add(1)
		}
	}()
	const trips = 20
	turns := 0
	for trip := range int32(trips) {
		_, err := write.Write([]byte{0})
		require.NoError(t, err)
		for ; received.Load() == trip; turns++ {
			s.giveWay()
		}
	}
	assert.Less(t, turns, 20*trips)
}

func BenchmarkSpinner(b *testing.B) {
	s := newSpinner(b)
	var late Histogram
	var inFlight atomic.Int32
	for b.Loop() {
		until := time.Now().Add(20 * us)
		s.Wait(b.Context(), until, &inFlight)
		late.Add(time.Since(until), 1)
	}
	b.ReportMetric(float64(late.Percentile(500)), "p50-ns-late")
	b.ReportMetric(float64(late.Percentile(990)), "p99-ns-late")
}
