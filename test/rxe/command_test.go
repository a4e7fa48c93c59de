//go:build verbs

package rxe_test

import (
	"encoding/json"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/volley/volley/internal/testing/harness"
	"github.com/volley/volley/internal/testing/rxe"
	"github.com/volley/volley/internal/testing/testenv"
)

// built returns a command that the script test has built, with the tag or without.
func built(t *testing.T, variable, args string) []string {
	path := os.Getenv(variable)
	if path == "" {
		testenv.Missing(t, "this test needs %s, which test/rxe/test sets", variable)
	}
	return append([]string{path}, strings.Fields(args)...)
}

func tagged(t *testing.T, args string) []string { return built(t, "HARNESS_VOLLEY", args) }

// bench runs a benchmark that checks its data, and returns what it logged.
func bench(t *testing.T, transport string, command []string) (stderr string) {
	result := harness.Start(t, append(command, "-c", "--format", "json")).Wait().OK(t)
	var report struct {
		Transports []string
		Rows       []struct{ Check string }
	}
	require.NoError(t, json.Unmarshal([]byte(result.Stdout), &report))
	require.Equal(t, []string{transport}, report.Transports)
	require.NotEmpty(t, report.Rows)
	for _, row := range report.Rows {
		require.Equal(t, "pass", strings.ToLower(row.Check))
	}
	return result.Stderr
}

func TestBenchChecksItsData(t *testing.T) {
	rxe.Need(t)
	for _, args := range []string{"latency -m 64:256k -i 1 -x 0", "bibw -m 1:1M -i 1 -x 0 -W 4"} {
		t.Run(strings.Fields(args)[0], func(t *testing.T) {
			rxe.ExpectTraffic(t, 2*(256<<10)/4096)
			assert.Empty(t, bench(t, "verbs", tagged(t, "bench "+args+" --param btl=^shm")))
		})
	}
}

func TestCheckUsesVerbs(t *testing.T) {
	rxe.Need(t)
	rxe.ExpectTraffic(t, 2*(4<<20)/4096)
	result := harness.Start(t, tagged(t, "bench check --param btl=^shm --param failure_timeout=30s")).Wait().OK(t)
	assert.Regexp(t, `(?m)^\S+ +2 +verbs +\w+:\d+\S* +[\d.]+ +[\d.]+ +ok$`, result.Stdout)
}

// The ranks have different host names, and only one has verbs.
func TestCheckFindsABuildWithoutTheTag(t *testing.T) {
	rxe.NeedVM(t)
	const script = `[ $PMI_RANK = 0 ] || { hostname other; shift; }; exec "$1" bench check --param btl=^shm`
	rank := []string{"unshare", "--uts", "sh", "-ec", script, "-", tagged(t, "")[0], built(t, "UNTAGGED_VOLLEY", "")[0]}
	result := harness.Start(t, append(tagged(t, "run -n 2"), rank...)).Wait()
	assert.Equal(t, 1, result.Status)
	assert.Regexp(t, `FALLBACK: localhost and other\n.* use tcp: .*-tags verbs`, result.Stdout, result.Stderr)
}

func TestInfoListsThePorts(t *testing.T) {
	port := rxe.Need(t)[0]
	report := harness.Start(t, tagged(t, "info")).Wait().OK(t).Stdout
	assert.Regexp(t, `(?m)^  verbs +\d+ +available \(`+port+`, .*MTU \d+`, report)
	assert.Regexp(t, `(?m)^  RDMA port `+port+` +active, \w+, \d.*\n(      GID \d+: [\da-f.:]+( \(RoCE v[12], \S+\))?\n)+(  \w|\n)`, report)
}

func TestABuildWithoutTheTagWarns(t *testing.T) {
	port := rxe.Need(t)[0]
	log := bench(t, "tcp", built(t, "UNTAGGED_VOLLEY", "bench latency -m 8:8 -i 2 --param btl=^shm"))
	assert.Regexp(t, `^(.*using tcp although.*`+port+`.*-tags verbs.*\n){2}$`, log, "one line from each rank")
}

func TestWithoutADevice(t *testing.T) {
	rxe.NeedVM(t)
	hidden := func(args string) []string {
		const hide = `for d in /dev/infiniband /sys/class/infiniband /sys/class/infiniband_verbs; do mount -t tmpfs none $d; done; exec "$@"`
		return append([]string{"unshare", "--mount", "sh", "-ec", hide, "-"}, tagged(t, args)...)
	}
	assert.Empty(t, bench(t, "tcp", hidden("bench latency -m 8:8 -i 2 --param btl=^shm")))

	result := harness.Start(t, hidden("bench latency --param btl=verbs")).Wait()
	assert.NotZero(t, result.Status)
	assert.Contains(t, result.Stderr, "transport verbs was asked for, but is unavailable: no RDMA device found")
}
