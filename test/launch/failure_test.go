package launch_test

import (
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/volley/volley/internal/testing/harness"
	"github.com/volley/volley/internal/testing/ranks"
	"github.com/volley/volley/internal/testing/testbed"
	"github.com/volley/volley/internal/testing/testenv"
)

func TestFirstFailureIsNamed(t *testing.T) {
	for how, want := range ranks.Failures {
		t.Run(how, func(t *testing.T) {
			for range testbed.Size(2, 10) {
				result := harness.Run(t, 3, "fail "+how)
				require.Regexp(t, `(^|\n)volley: rank 1 \(.*\) `+want.What+"\n$", result.Stderr)
				require.Equal(t, 1, strings.Count(result.Stderr, "volley: rank "), result.Stderr)
				require.Equal(t, want.Status, result.Status)
			}
		})
	}
}

func TestFirstFailureIsNamedBehindWrappers(t *testing.T) {
	for range testbed.Size(2, 10) {
		result := run(t, 3, harness.Wrapped(harness.Program("fail", "3")))
		require.Regexp(t, `volley: rank 1 \(.*\) exited with status 3\n$`, result.Stderr)
		require.Equal(t, 3, result.Status)
	}
}

func TestRankThatClosesItsSocketDoesNotHangTheRest(t *testing.T) {
	t.Parallel()
	script := `[ $PMI_RANK = 1 ] && eval "exec sleep 600 $PMI_FD>&-"; exec "$0" "$@"`
	result := run(t, 2, append([]string{testenv.Command(t, "bash"), "-c", script}, harness.Program("ring")...))
	assert.Equal(t, 1, result.Status)
	assert.Regexp(t, `volley: rank 1 .* left without calling Init`, result.Stderr)
}

func TestJobsThatSucceed(t *testing.T) {
	assert.Equal(t, harness.Result{}, harness.Run(t, 16, "ring"))
	assert.Equal(t, harness.Result{}, run(t, testbed.Size(100, 300), []string{"true"}))
}

func TestUnderGoRun(t *testing.T) {
	t.Parallel()
	assert.Equal(t, []string{"0 of 2", "1 of 2"}, run(t, 2, []string{"go", "run", "./testdata/hello"}).OK(t).Lines())
}

func TestNobodyOutlivesTheLauncherOrItsDaemon(t *testing.T) {
	for _, victim := range []string{"launcher", "daemon"} {
		t.Run(victim, func(t *testing.T) {
			stay := harness.Program("stay")
			job := harness.Start(t, slices.Concat(harness.Job(2, stay), []string{":", "-n", "1"}, harness.Wrapped(stay)))
			ranks := pids(t, job.Await("pid ", 3))
			daemon, err := unix.Getsid(ranks[0])
			require.NoError(t, err)
			if victim == "launcher" {
				job.Signal(unix.SIGKILL)
			} else {
				require.NoError(t, unix.Kill(daemon, unix.SIGKILL))
				result := job.Wait()
				assert.Equal(t, 1, result.Status)
				assert.Contains(t, result.Stderr, "its daemon ended: signal: killed")
			}
			requireGone(t, append(ranks, daemon))
		})
	}
}

// killJobs kills launchers as their jobs start, and checks that the directory where they work stays empty.
// Before each, sh runs setUp with that directory as $0.
func killJobs(t *testing.T, setUp string, adjust ...func(*exec.Cmd)) {
	dir := t.TempDir()
	start := func(program []string, files ...*os.File) *harness.Process {
		command := append(harness.Shell(setUp+` && echo ready && exec "$@"`, dir), harness.Job(3, program)...)
		inDir := func(cmd *exec.Cmd) { cmd.Dir, cmd.ExtraFiles = dir, files }
		job := harness.Start(t, command, append(adjust, harness.Env("TMPDIR="+dir), inDir)...)
		job.Await("ready\n", 1)
		return job
	}
	random := rand.New(rand.NewPCG(1, 2))
	for range testbed.Size(8, 30) {
		// Every process of the job holds this pipe, so it ends when the last of them does.
		alive, held, err := os.Pipe()
		require.NoError(t, err)
		job := start(harness.Wrapped(harness.Program("stay")), nil, held)
		held.Close()
		time.Sleep(time.Duration(random.Int64N(int64(60 * time.Millisecond))))
		job.Signal(unix.SIGKILL)
		require.NoError(t, alive.SetReadDeadline(time.Now().Add(testenv.Patience)))
		_, err = alive.Read(make([]byte, 1))
		require.ErrorIs(t, err, io.EOF)
		alive.Close()
	}
	left, err := os.ReadDir(dir)
	require.NoError(t, err)
	assert.Empty(t, left)
	start(harness.Program("ring")).Wait().OK(t)
}

func TestKilledJobsLeaveNothing(t *testing.T) {
	t.Parallel()
	killJobs(t, "true")
}
