package bench_test

import (
	"encoding/json"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/volley/volley/bench/report"
	"github.com/volley/volley/internal/testing/harness"
)

func TestLatencyUnderEveryCondition(t *testing.T) {
	result := run(t, "bench latency -m 8:8 -i 3 -c --live-context --gc 64k --silence 1ms --socket --idle 2 --idle-tcp 1 --format json").OK(t)
	var got report.Run
	require.NoError(t, json.Unmarshal([]byte(result.Stdout), &got))
	assert.Equal(t, report.Conditions{
		LiveContext: true, GCHeap: 64 << 10, Silence: 1e6, Idle: 3, IdleTransports: slices.Compact([]string{localTransport(), "tcp"}),
	}, got.Conditions)
	assert.Equal(t, []string{localTransport()}, got.Transports)
	require.Len(t, got.Rows, 1)
	assert.Equal(t, report.Pass, got.Rows[0].Check)
	assert.Positive(t, got.Rows[0].Values["socket"])
}

func TestIdleRanksUnderALauncher(t *testing.T) {
	result := harness.Start(t, harness.Job(3, command("bench latency -m 8:8 -i 3 --idle 1"))).Wait().OK(t)
	assert.Contains(t, result.Stdout, "# Idle peers: 1, over "+localTransport()+"\n")

	result = harness.Start(t, harness.Job(3, command("bench latency --idle-tcp 1"))).Wait()
	assert.NotZero(t, result.Status)
	assert.Contains(t, result.Stderr, "under a launcher use --idle")
}

func TestTheStyleIsRecorded(t *testing.T) {
	for _, style := range []string{"select", "reader", "goroutine", "listener", "pending", "locked"} {
		result := run(t, "bench latency -m 8:8 -i 3 -c --format json --style "+style).OK(t)
		var got report.Run
		require.NoError(t, json.Unmarshal([]byte(result.Stdout), &got))
		assert.Equal(t, report.Conditions{Style: style}, got.Conditions)
		require.Len(t, got.Rows, 1)
		assert.Equal(t, report.Pass, got.Rows[0].Check, style)
	}
	assert.Contains(t, run(t, "bench latency -m 8:8 -i 3 --style reader").OK(t).Stdout, "# Style: reader\n")
	assert.NotContains(t, run(t, "bench latency -m 8:8 -i 3 --style plain --format json").OK(t).Stdout, `"style"`)
}
