// Package bench_test runs `volley bench` and `volley info` as a user does.
package bench_test

import (
	"encoding/csv"
	"encoding/json"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/volley/volley/internal/testing/harness"
	"github.com/volley/volley/internal/testing/testbed"
	"github.com/volley/volley/internal/testing/testenv"
)

func TestMain(m *testing.M) { harness.Main(m, nil) }

func command(line string) []string { return harness.Volley(strings.Fields(line)...) }

func run(t *testing.T, line string, env ...string) harness.Result {
	t.Helper()
	return harness.Start(t, command(line), harness.Env(env...)).Wait()
}

// localTransport is the one that ranks on this host choose.
func localTransport() string {
	if runtime.GOOS == "linux" {
		return "shm"
	}
	return "tcp"
}

// transports returns those over which to run the ith benchmark of a table. In a quick run they take turns.
func transports(i int) []string {
	both := []string{localTransport(), "tcp"}
	return testbed.Size(both[i%2:][:1], both)
}

// rows returns the cells of a table's results.
func rows(table string) (cells [][]string) {
	for line := range strings.Lines(table) {
		if !strings.HasPrefix(line, "#") {
			cells = append(cells, strings.Fields(line))
		}
	}
	return cells
}

func TestLatencyCoversOSUsSizes(t *testing.T) {
	result := run(t, "bench latency -i 2 -x 1").OK(t)
	assert.Empty(t, result.Stderr)
	assert.Contains(t, result.Stdout,
		"# Volley Latency Test\n# Transports: "+localTransport()+"\n# Size            Latency (us)\n1 ")
	table := rows(result.Stdout)
	require.Len(t, table, 23)
	for i, row := range table {
		require.Len(t, row, 2)
		assert.Equal(t, strconv.Itoa(1<<i), row[0])
		assert.Regexp(t, `^\d+\.\d\d$`, row[1])
	}
}

func TestEveryBenchmarkMovesTheRightData(t *testing.T) {
	t.Parallel()
	for i, c := range []struct{ line, heading string }{
		{"latency", `# Size +Latency \(us\) +P50 Tail Lat\(us\) +P99 Tail Lat\(us\) +P99.9 Tail Lat\(us\) +Validation\n`},
		{"bw -W 8", `# Size +Bandwidth \(MB/s\) +P50 Slow BW\(MB/s\)`},
		{"bibw -W 8", `# Size +Bandwidth \(MB/s\)`},
		{"mbw_mr -n 4 -W 8", `# \[ pairs: 2 \] \[ window size: 8 \]\n# Size +MB/s +Messages/s`},
		{"multi_lat -n 6", `# Size +Latency \(us\)`},
		{"latency_mt -t 2:3", `# Number of Sender threads: 2\n# Number of Receiver threads: 3\n# Size +Latency \(us\)`},
	} {
		for _, transport := range transports(i) {
			t.Run(c.line+"/"+transport, func(t *testing.T) {
				t.Parallel()
				result := run(t, "bench "+c.line+" -c -z -m 0:256k -i 4 -x 1 --param btl="+transport).OK(t)
				assert.Regexp(t, c.heading, result.Stdout)
				assert.Contains(t, result.Stdout, "# Transports: "+transport+"\n")
				table := rows(result.Stdout)
				require.Len(t, table, 20)
				for _, row := range table {
					assert.Equal(t, "Pass", row[len(row)-1])
				}
			})
		}
	}
}

func TestInit(t *testing.T) {
	for _, ranks := range []string{"1", "5"} {
		assert.Regexp(t, `^# Volley Init Test\nnprocs: `+ranks+`, min: [\d.]+ ms, max: [\d.]+ ms, avg: [\d.]+ ms\n$`,
			run(t, "bench init -n "+ranks).OK(t).Stdout)
	}
}

func TestSpawn(t *testing.T) {
	assert.Regexp(t, `^# Volley Spawn Test\nnprocs: 2, min: [\d.]+ ms, max: [\d.]+ ms, avg: [\d.]+ ms\n$`, run(t, "bench spawn -i 3").OK(t).Stdout)
}

func TestJSONSaysWhatRan(t *testing.T) {
	result := run(t, "bench mbw_mr -n 4 -m 8:16 -i 3 -W 5 --format json --param btl=tcp", "VOLLEY_BTL=shm", "VOLLEY_WAIT=park").OK(t)
	type context struct {
		Version, Ranks, Hosts, Window int
		Benchmark, Go, Arch           string
		Transports                    []string
		Params                        map[string]string
	}
	var got struct {
		context
		Rows []struct {
			Size, Iterations int
			Values           struct{ Bandwidth, Rate float64 }
		}
	}
	require.NoError(t, json.Unmarshal([]byte(result.Stdout), &got))
	assert.Equal(t, context{
		Version: 1, Ranks: 4, Hosts: 1, Window: 5, Benchmark: "mbw_mr", Go: runtime.Version(), Arch: runtime.GOARCH,
		Transports: []string{"tcp"}, Params: map[string]string{"btl": "tcp", "wait": "park"},
	}, got.context)
	require.Len(t, got.Rows, 2)
	for _, row := range got.Rows {
		assert.Equal(t, 3, row.Iterations)
		assert.InEpsilon(t, row.Values.Rate*float64(row.Size)/1e6, row.Values.Bandwidth, 1e-9)
	}
}

func TestCSV(t *testing.T) {
	result := run(t, "bench latency -m 4 -i 5 -z --format csv").OK(t)
	records, err := csv.NewReader(strings.NewReader(result.Stdout)).ReadAll()
	require.NoError(t, err)
	require.Len(t, records, 4)
	assert.Equal(t, []string{"size", "latency (us)", "p50 (us)", "p99 (us)", "p99.9 (us)"}, records[0])
}

func TestRowsAppearWhileItRunsAndItCanBeInterrupted(t *testing.T) {
	// The first row takes moments, and the last would take many minutes.
	process := harness.Start(t, command("bench latency -m 64M -i 20000"))
	process.Await("\n1 ", 1)
	process.Signal(syscall.SIGINT)
	result := process.Wait()
	assert.NotZero(t, result.Status)
	assert.NotContains(t, result.Stdout, "\n67108864 ")
}

func TestUnderALauncher(t *testing.T) {
	bench := command("bench multi_lat -m 2 -i 5 --param btl=tcp")
	check := func(t *testing.T, launch []string) {
		t.Helper()
		result := harness.Start(t, launch).Wait().OK(t)
		assert.Len(t, rows(result.Stdout), 2, "one table, from one job")
		assert.Contains(t, result.Stdout, "# Transports: tcp\n")
	}
	t.Run("volley run", func(t *testing.T) { check(t, harness.Job(4, bench)) })
	t.Run("Hydra", func(t *testing.T) {
		check(t, append([]string{testenv.Command(t, "mpiexec.mpich"), "-iface", "lo", "-n", "4"}, bench...))
	})
}

func TestAJobThatDoesNotFitIsRefusedOnce(t *testing.T) {
	for line, want := range map[string]string{
		"bench latency":   "latency needs exactly 2 ranks, not 3",
		"bench init -n 2": "-n is 2, but the launcher started 3",
	} {
		result := harness.Start(t, harness.Job(3, command(line))).Wait()
		assert.NotZero(t, result.Status)
		assert.Equal(t, 1, strings.Count(result.Stderr, want), result.Stderr)
		assert.Empty(t, result.Stdout)
	}
	result := harness.Start(t, harness.Job(2, command("bench latency --bind-to core"))).Wait()
	assert.NotZero(t, result.Status)
	assert.Contains(t, result.Stderr, "--bind-to is for the launcher")
}

func TestBadCommandLinesStartNoRank(t *testing.T) {
	for line, want := range map[string]string{
		"bench":                            "latency_mt",
		"bench speed":                      `no benchmark is named "speed"`,
		"bench latency -n 3":               "latency needs exactly 2 ranks, not 3",
		"bench mbw_mr -n 3":                "needs an even number of ranks, not 3",
		"bench init -n 0":                  "-n: want a whole number from 1",
		"bench latency --idle 2 -n 3":      "needs 2 ranks and the 2 idle, not 3 in all",
		"bench latency --socket -m 0:":     "start -m from 1",
		"bench latency 8":                  `unexpected argument "8"`,
		"bench latency -m 1000g":           "-m: want a size from 0 to 1073741824",
		"bench bw -c -m 1g":                "the limit is 2048 MiB",
		"bench barrier -n 1":               "barrier needs at least 2 ranks, not 1",
		"bench barrier -c":                 "not defined: -c",
		"bench alltoall -n 8 -m 256M":      "would need 4096 MiB of buffers in one rank",
		"bench latency --bind-to board":    "want none, share",
		"bench latency --param btl=smh":    `no transport "smh"`,
		"bench latency --param wait=never": `wait="never"`,
	} {
		result := run(t, line)
		assert.Equal(t, 2, result.Status, line)
		assert.Equal(t, 1, strings.Count(result.Stderr, want), "%s: %s", line, result.Stderr)
		assert.NotContains(t, result.Stderr, "rank 0", line)
		assert.Empty(t, result.Stdout, line)
	}
	result := run(t, "bench latency", "VOLLEY_WAIT=never")
	assert.Equal(t, 2, result.Status)
	assert.Equal(t, 1, strings.Count(result.Stderr, `wait="never"`), result.Stderr)
}
