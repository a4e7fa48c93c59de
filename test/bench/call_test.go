package bench_test

import (
	"context"
	"encoding/csv"
	"errors"
	"net"
	"os"
	"strings"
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

const briefCall = "bench call -m 8:8 --duration 20ms --warmup 0s "

func readRun(t *testing.T, output string) report.Run {
	t.Helper()
	runs, err := report.Read("output", strings.NewReader(output))
	require.NoError(t, err)
	require.Len(t, runs, 1)
	return runs[0]
}

func TestCallCountsEveryDueCallUnderALauncher(t *testing.T) {
	line := command(briefCall + "-m 0:2 -c --rate 1000 --callers 3 --format json")
	got := readRun(t, harness.Start(t, harness.Job(3, line, "--param", "btl=tcp")).Wait().OK(t).Stdout)
	assert.Equal(t, report.Load{Rate: 1000, Callers: 6, Duration: 20 * time.Millisecond, Timeout: 5 * time.Second}, got.Load)
	assert.Equal(t, []any{1, 3, []string{"tcp"}}, []any{got.Version, got.Ranks, got.Transports})
	require.Len(t, got.Rows, 3)
	for _, row := range got.Rows {
		v := row.Values
		assert.Equal(t, []any{20, 0.0, report.Pass}, []any{row.Iterations, v["failed"], row.Check})
		assert.IsNonDecreasing(t, []float64{0.001, v["p50"], v["p90"], v["p99"], v["p99.9"], v["max"]})
	}
}

func TestCallsTableCanBePlotted(t *testing.T) {
	t.Chdir(t.TempDir())
	result := run(t, briefCall+"-m 8k:16k --warmup 1ms").OK(t)
	assert.Empty(t, result.Stderr)
	assert.Contains(t, result.Stdout, "# Transports: "+localTransport()+"\n# Load: closed loop\n")
	require.NoError(t, os.WriteFile("table", []byte(result.Stdout), 0o666))
	run(t, "bench plot -o call.svg --column p50,p90,p99,p99.9,max,rate,failed table").OK(t)
	picture, err := os.ReadFile("call.svg")
	require.NoError(t, err)
	assert.Contains(t, string(picture), "rate (calls/s)")
}

func TestCallSaysThatARateWasNotAchieved(t *testing.T) {
	result := run(t, briefCall+"--rate 1000000000 --timeout 50ms --format csv")
	assert.Equal(t, 1, result.Status)
	assert.Regexp(t, `warning: at 8 B, the rate was not achieved: \d+ of 1000000000 calls/s\n.* \d+ of 20000000 calls failed`, result.Stderr)
	records, err := csv.NewReader(strings.NewReader(result.Stdout)).ReadAll()
	require.NoError(t, err)
	require.Len(t, records, 2)
	assert.Equal(t, "size,p50 (us),p90 (us),p99 (us),p99.9 (us),max (us),lag_p99 (us),rate (calls/s),failed (calls),check",
		strings.Join(records[0], ","))
}

func TestCallAsTwoCommands(t *testing.T) {
	t.Chdir(t.TempDir())
	const secret = "0123456789abcdef"
	require.NoError(t, os.WriteFile("secret", []byte(secret+"\n"), 0o600))
	for _, c := range []struct {
		address, flags, transport string
		serverEnv, clientEnv      []string
	}{
		{"unix:echo.sock", "", localTransport(), nil, nil},
		{"127.0.0.1:0", " -n 2 --param btl=tcp", "tcp", []string{"VOLLEY_SECRET_FILE=secret"}, []string{"VOLLEY_SECRET=" + secret}},
	} {
		server, address := listen(t, "bench call --listen "+c.address, c.serverEnv...)
		line := briefCall + "--rate 500 --format json --dial " + address
		got := readRun(t, run(t, line+c.flags, c.clientEnv...).OK(t).Stdout)
		assert.Equal(t, []any{address, []string{c.transport}, 10}, []any{got.Address, got.Transports, got.Rows[0].Iterations})

		refused := run(t, line, "VOLLEY_SECRET=not the server's secret")
		assert.Equal(t, 1, refused.Status)
		assert.Contains(t, refused.Stderr, "do not trust each other")
		server.Signal(syscall.SIGTERM)
		server.Wait().OK(t)
	}
}

func TestCallReportsAFaultyServer(t *testing.T) {
	t.Chdir(t.TempDir())
	p, err := volley.Init(t.Context())
	require.NoError(t, err)
	defer func() { assert.NoError(t, p.Close()) }()
	for _, c := range []struct {
		answer []byte
		err    error
		want   string
	}{
		{[]byte("damaged!"), nil, ` 2 +Fail\n(?s:.*)2 of 2 calls failed; the first: caller 0 got a wrong reply`},
		{nil, errors.New("no\n\x1b[2J"), ` 2 +Pass\n(?s:.*)2 of 2 calls failed; the first: [[:print:]]*\n$`},
	} {
		server := service.NewServer(p)
		server.Handle("volley.bench.echo", func(_ context.Context, request, reply []byte) ([]byte, error) {
			if len(request) == 0 {
				return reply, nil
			}
			return append(reply, c.answer...), c.err
		})
		_, err := server.Listen("unix:faulty")
		require.NoError(t, err)
		result := run(t, briefCall+"--rate 100 --dial unix:faulty")
		assert.Equal(t, 1, result.Status)
		assert.Regexp(t, c.want, result.Stdout)
		assert.NotContains(t, result.Stderr, "\x1b")
		require.NoError(t, server.Close())
	}
}

func TestCallNamesWhatKeepsItFromStarting(t *testing.T) {
	t.Chdir(t.TempDir())
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer taken.Close()
	_, port, _ := net.SplitHostPort(taken.Addr().String())
	for flags, want := range map[string]string{
		"--dial unix:absent --timeout 50ms": "deadline exceeded",
		"--listen unix:a --bind-to core":    "use taskset",
		"--listen unix:a -n 2":              "needs exactly 1 rank",
		"--listen 127.0.0.1:" + port:        "address already in use",
		"--listen nowhere":                  `"host:port" or "unix:PATH"`,
	} {
		result := run(t, "bench call "+flags, "VOLLEY_SECRET=0123456789abcdef")
		assert.NotZero(t, result.Status, flags)
		assert.Contains(t, result.Stderr, want, flags)
		assert.Empty(t, result.Stdout, flags)
	}
}
