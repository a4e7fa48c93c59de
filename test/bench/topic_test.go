package bench_test

import (
	"context"
	"encoding/binary"
	"encoding/csv"
	"fmt"
	"os"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/volley/volley"
	"github.com/volley/volley/bench/report"
	"github.com/volley/volley/internal/testing/harness"
	"github.com/volley/volley/service"
)

const briefTopic = "bench topic -m 64:64 --duration 10ms --warmup 0s --timeout 1m "

func TestTopicAccountsForEveryMessage(t *testing.T) {
	for i, policy := range []string{"reliable", "lossy", "latest"} {
		for _, transport := range []string{localTransport(), "tcp"} {
			inPlace := (i%2 == 0) == (transport == "tcp")
			line := fmt.Sprintf("%s -m 9:18 -n 3 -c --log 16k --subscriptions 3 --policy %s --in-place=%v --param btl=%s --format json",
				briefTopic, policy, inPlace, transport)
			got := readRun(t, run(t, line).OK(t).Stdout)
			assert.Equal(t, report.Topic{Policy: policy, LogSize: 16 << 10, Subscribers: 6, InPlace: inPlace, Contents: true}, got.Topic)
			assert.Equal(t, []any{1, 10 * time.Millisecond, []string{transport}}, []any{got.Version, got.Duration, got.Transports})
			require.Len(t, got.Rows, 2)
			for _, row := range got.Rows {
				v := row.Values
				assert.Equal(t, []any{1, report.Pass}, []any{row.Warmup, row.Check}, line)
				assert.InEpsilon(t, v["rate"]*float64(*row.Size)/1e6, v["bandwidth"], 1e-9, line)
				assert.LessOrEqual(t, v["rate"], 1.000001e9/v["publish"], "nobody reads faster than the publisher writes")
				if policy == "reliable" {
					assert.Zero(t, v["missed"], line)
				}
			}
		}
	}
}

func TestTopicLatency(t *testing.T) {
	for i, policy := range []string{"reliable", "lossy", "latest"} {
		for _, transport := range transports(i) {
			line := "bench topic --latency -m 512:1k --log 4k -i 50 -x 3 -z -c --format json --policy " + policy + " --param btl=" + transport
			got := readRun(t, run(t, line).OK(t).Stdout)
			assert.Equal(t, []any{policy, []string{transport}}, []any{got.Policy, got.Transports})
			require.Len(t, got.Rows, 2)
			for _, row := range got.Rows {
				assert.Equal(t, []any{50, 3, report.Pass}, []any{row.Iterations, row.Warmup, row.Check})
				assert.IsNonDecreasing(t, []float64{0.001, row.Values["p50"], row.Values["p99.9"]})
				assert.IsNonDecreasing(t, []float64{0.001, row.Values["latency"], row.Values["p99.9"]})
			}
		}
	}
}

func TestTopicsTableAndCSV(t *testing.T) {
	t.Chdir(t.TempDir())
	result := run(t, briefTopic+"-m 32k:64k").OK(t)
	assert.Empty(t, result.Stderr)
	assert.Contains(t, result.Stdout, "# Subscribers: 1, reliable\n# Log: 4 MiB, published by copy\n# Checked: numbers\n")
	require.NoError(t, os.WriteFile("table", []byte(result.Stdout), 0o666))
	run(t, "bench plot -o topic.svg --column rate,bandwidth,missed,publish table").OK(t)
	picture, err := os.ReadFile("topic.svg")
	require.NoError(t, err)
	assert.Contains(t, string(picture), ">topic<")
	assert.Contains(t, string(picture), "publish (ns)")

	records, err := csv.NewReader(strings.NewReader(run(t, briefTopic+"--format csv").OK(t).Stdout)).ReadAll()
	require.NoError(t, err)
	require.Len(t, records, 2)
	assert.Equal(t, "size,rate (messages/s),bandwidth (MB/s),missed (%),publish (ns),check", strings.Join(records[0], ","))
}

// listen starts a benchmark's server, and returns its address too.
func listen(t *testing.T, line string, env ...string) (*harness.Process, string) {
	t.Helper()
	server := harness.Start(t, command(line), harness.Env(env...))
	return server, strings.TrimSpace(strings.TrimPrefix(server.Await("\n", 1), "listening at "))
}

func TestTopicAsTwoCommands(t *testing.T) {
	const secret = "VOLLEY_SECRET=0123456789abcdef"
	server, address := listen(t, "bench topic --log 64k --listen 127.0.0.1:0", secret)
	line := briefTopic + "--format json --dial " + address

	for flags, subscribers := range map[string]int{" -c": 1, " --policy latest": 1, " --policy latest -n 2 --param btl=tcp": 2} {
		got := readRun(t, run(t, line+flags, secret).OK(t).Stdout)
		assert.Equal(t, []any{address, 64 << 10, subscribers, report.Pass}, []any{got.Address, got.LogSize, got.Subscribers, got.Rows[0].Check})
	}
	tooLong := run(t, line+" -m 32k", secret)
	assert.Equal(t, 1, tooLong.Status)
	assert.Contains(t, tooLong.Stderr, "over a quarter of the log's 64 KiB")
	server.Signal(syscall.SIGTERM)
	server.Wait().OK(t)
}

func TestTopicNamesAServerOfAnotherBenchmark(t *testing.T) {
	t.Chdir(t.TempDir())
	_, address := listen(t, "bench call --listen unix:echo.sock")
	result := run(t, briefTopic+"--dial "+address)
	assert.Equal(t, 1, result.Status)
	assert.Contains(t, result.Stderr, "does not answer as `volley bench topic --listen` does")
}

func TestTopicReportsAFaultyPublisher(t *testing.T) {
	t.Chdir(t.TempDir())
	p, err := volley.Init(t.Context())
	require.NoError(t, err)
	defer func() { assert.NoError(t, p.Close()) }()
	for _, c := range []struct {
		silent         bool
		timeout        string
		stdout, stderr string
	}{
		{false, "1m", ` Fail\n`, "rank 0's subscription 0 got message 1 when 0 was due"},
		{true, "1s", `^$`, "the publisher has gone, or --timeout is too short"},
	} {
		server := service.NewServer(p)
		topic, err := server.Topic("volley.bench.topic", 4096)
		require.NoError(t, err)
		var next atomic.Uint64
		server.Handle("volley.bench.echo", func(_ context.Context, _, reply []byte) ([]byte, error) { return reply, nil })
		server.Handle("volley.bench.topic.stop", func(_ context.Context, _, reply []byte) ([]byte, error) {
			return fmt.Appendf(reply, `{"LogSize": 4096, "Next": %d, "Elapsed": 1000}`, next.Load()), nil
		})
		server.Handle("volley.bench.topic.start", func(ctx context.Context, _, reply []byte) ([]byte, error) {
			if c.silent {
				return reply, nil
			}
			n := next.Add(2) - 1 // it leaves one out
			return reply, topic.Publish(ctx, binary.LittleEndian.AppendUint64(nil, n|1<<63))
		})
		_, err = server.Listen("unix:faulty")
		require.NoError(t, err)
		result := run(t, briefTopic+"-m 8:8 --dial unix:faulty --timeout "+c.timeout)
		assert.Equal(t, 1, result.Status)
		assert.Regexp(t, c.stdout, result.Stdout)
		assert.Contains(t, result.Stderr, c.stderr)
		require.NoError(t, server.Close())
	}
}
