// Package launch_test tests `volley run` and the modex with real processes.
package launch_test

import (
	"context"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/volley/volley/internal/testing/harness"
	"github.com/volley/volley/internal/testing/ranks"
	"github.com/volley/volley/internal/testing/testbed"
	"github.com/volley/volley/internal/testing/testenv"
)

func TestMain(m *testing.M) {
	testbed.Parallel(4)
	harness.Main(m, ranks.With(harness.Programs{
		"exchange": exchange, "abort": abort, "delayAbort": delayAbort, "parent": parent, "greet": greet, "cpus": printCPUs, "printFT": printFT, "ftByOption": ftByOption,
		"calls": calls, "confirms": confirms, "finish": finish, "stopBeforeClose": stopBeforeClose,
	}))
}

// forever is the context of ranks, which the harness's watchdog ends from outside.
var forever = context.Background()

func run(t *testing.T, n int, command []string, flags ...string) harness.Result {
	t.Helper()
	return harness.Start(t, harness.Job(n, command, flags...)).Wait()
}

// pids returns the numbers that follow the word "pid" in text.
func pids(t *testing.T, text string) (found []int) {
	t.Helper()
	for line := range strings.Lines(text) {
		if number, ok := strings.CutPrefix(line, "pid "); ok {
			pid, err := strconv.Atoi(strings.TrimSpace(number))
			require.NoError(t, err)
			found = append(found, pid)
		}
	}
	require.NotEmpty(t, found)
	return found
}

// state returns the letter for a process's state where there is a /proc, as "Z" for a zombie.
func state(pid int) string {
	stat, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/stat")
	_, after, _ := strings.Cut(string(stat), ") ")
	letter, _, _ := strings.Cut(after, " ")
	return letter
}

func eventually(t *testing.T, what string, pid int, holds func() bool) {
	t.Helper()
	require.Eventually(t, holds, testenv.Patience, time.Millisecond, "process %d is not %s", pid, what)
}

func requireGone(t *testing.T, pids []int) {
	t.Helper()
	for _, pid := range pids {
		// A container's first process may never reap orphans.
		eventually(t, "gone", pid, func() bool { return unix.Kill(pid, 0) != nil || state(pid) == "Z" })
	}
}
