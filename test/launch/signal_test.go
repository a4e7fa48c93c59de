package launch_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"golang.org/x/sys/unix"

	"github.com/volley/volley/internal/testing/harness"
)

func startAndAwait(t *testing.T, n int, command []string, flags ...string) (*harness.Process, []int) {
	t.Helper()
	job := harness.Start(t, harness.Job(n, command, flags...))
	return job, pids(t, job.Await("pid ", n))
}

func TestRanksMayCleanUp(t *testing.T) {
	t.Parallel()
	// The shell dies of SIGTERM at once, and the launcher must still wait for its child.
	for _, command := range [][]string{harness.Program("signals"), harness.Shell(`trap '' USR1; "$0" "$@"; true`, harness.Program("signals")...)} {
		job, _ := startAndAwait(t, 3, command, "--grace", "1h")
		job.Signal(unix.SIGUSR1)
		job.Await("got user", 3)
		job.Signal(unix.SIGTERM)
		result := job.Wait()
		assert.Equal(t, 143, result.Status)
		assert.Equal(t, "volley: the job was ended by signal 15 (terminated)\n", result.Stderr)
		for _, line := range []string{"got user", "got terminated", "cleaned up"} {
			assert.Equal(t, 3, strings.Count(result.Stdout, line), line)
		}
	}
}

func TestStragglerDiesAtTheDeadline(t *testing.T) {
	t.Parallel()
	job, ranks := startAndAwait(t, 2, harness.Program("signals", "1"), "--grace", "200ms")
	job.Signal(unix.SIGTERM)
	assert.Equal(t, 143, job.Wait().Status)
	requireGone(t, ranks)
}

func TestSecondInterruptKills(t *testing.T) {
	job, ranks := startAndAwait(t, 2, harness.Program("signals", "1"), "--grace", "1h")
	job.Signal(unix.SIGINT)
	job.Await("cleaned up", 1)
	job.Await("got interrupt", 2)
	job.Signal(unix.SIGINT)
	result := job.Wait()
	assert.Equal(t, 130, result.Status)
	assert.Equal(t, 2, strings.Count(result.Stdout, "got interrupt"))
	requireGone(t, ranks)
}

func TestNohup(t *testing.T) {
	job := harness.Start(t, harness.Shell(`trap '' HUP INT; exec "$0" "$@"`, harness.Job(1, harness.Program("signals"))...))
	job.Await("pid ", 1)
	job.Signal(unix.SIGHUP)
	job.Signal(unix.SIGINT)
	job.Signal(unix.SIGTERM)
	result := job.Wait()
	assert.Equal(t, 143, result.Status)
	assert.NotContains(t, result.Stdout, "hangup")
	assert.NotContains(t, result.Stdout, "interrupt")

	ranks := harness.Job(1, harness.Shell(`kill -INT $$; kill -HUP $$; echo "they ignore both too"`))
	assert.Equal(t, harness.Result{Stdout: "they ignore both too\n"}, harness.Start(t, harness.Shell(`trap '' HUP INT; exec "$0" "$@"`, ranks...)).Wait())
}

func TestTimeout(t *testing.T) {
	t.Parallel()
	result := run(t, 2, harness.Shell("trap '' TERM; sleep 600"), "--timeout", "100ms", "--grace", "50ms")
	assert.Equal(t, harness.Result{Status: 124, Stderr: "volley: the job ran past its timeout of 100ms\n"}, result)
}
