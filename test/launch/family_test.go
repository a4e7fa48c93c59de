package launch_test

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/volley/volley/internal/testing/harness"
)

func TestFlagsHoldForSpawnedJobs(t *testing.T) {
	t.Parallel()
	result := run(t, 1, byItself(`spawn=2,sh,-c,sleep 0.05; echo $WORD $VOLLEY_VERBOSE`), "--tag-output", "-x", "WORD=given", "--param", "verbose=off")
	assert.Equal(t, []string{"[1:0] given off", "[1:1] given off"}, result.OK(t).Lines())

	assert.Equal(t, harness.Result{Status: 124, Stderr: "volley: the job ran past its timeout of 1s\n"},
		run(t, 1, byItself("spawn=1,sleep,600", "release"), "--timeout", "1"))
}

func TestSignalsReachSpawnedJobs(t *testing.T) {
	p := harness.Start(t, launched("spawn=2,@signals", "release"))
	p.Await("pid ", 2)
	p.Signal(unix.SIGUSR1)
	p.Await("got user defined signal 1", 2)
	p.Signal(unix.SIGINT)
	p.Await("got interrupt", 2)
	result := p.Wait()
	assert.Equal(t, 130, result.Status)
	assert.Equal(t, "volley: the job was ended by signal 2 (interrupt)\n", result.Stderr)
}

func TestStatusOfSeveralJobs(t *testing.T) {
	for name, c := range map[string]struct {
		flag   string
		steps  []string
		status int
		stderr string
	}{
		"child fails":       {"--ft=false", []string{"spawn=1,@script,exit=3", "lost"}, 3, `rank 0 of job 1 .* exited with status 3`},
		"both fail":         {"--ft=false", []string{"spawn=1,@script,exit=3", "lost", "exit=4"}, 4, `(?s).* exited with status 4.*`},
		"child is lost":     {"--ft", []string{"spawn=1,@script,exit=3", "lost"}, 0, `rank 0 of job 1 .* exited with status 3`},
		"child aborts":      {"--ft", []string{"spawn=1,@script,abort", "lost"}, 0, `abort at .*\nvolley: rank 0 of job 1 .* aborted the job with status 7`},
		"child's bad close": {"--ft", []string{"spawn=1,@act,close:4", "lost"}, 4, `rank 0 of job 1 .* exited with status 4 after Close`},
		"child survives":    {"--ft", []string{"spawn=1,@ring", "lost", "exit=3"}, 0, `rank 0 \(.* exited with status 3`},
		"parent aborts":     {"--ft", []string{"spawn=2,@stay", "abort"}, 7, `abort at .*\nvolley: rank 0 \(.* aborted the job with status 7`},
	} {
		t.Run(name, func(t *testing.T) {
			result := run(t, 1, byItself(c.steps...), c.flag)
			assert.Equal(t, c.status, result.Status)
			assert.Regexp(t, "^volley: "+c.stderr+"\n$", result.Stderr)
		})
	}
}

func TestAbortSparesReleasedJobs(t *testing.T) {
	gate := filepath.Join(t.TempDir(), "gate")
	p, resume := startPaused(t, launched("spawn=1,@stay", "spawn=1,@orphan,"+gate, "release", "pause", "abort"))
	children := pids(t, p.Await("pid ", 2))
	resume()
	eventually(t, "the last", children[0], func() bool { return unix.Kill(children[0], 0) != nil || unix.Kill(children[1], 0) != nil })
	touch(t, gate)
	result := p.Wait()
	assert.Equal(t, 7, result.Status)
	assert.Contains(t, result.Stdout, "closed")
}

func TestRankOfAnotherJobCanBeAccused(t *testing.T) {
	p, resume := startPaused(t, harness.Job(1, byItself("spawn=1,@script,job,sleep", "accuse", "lost"), "--ft"))
	resume(regexp.MustCompile(`job (\d+)`).FindStringSubmatch(p.Await("pid ", 1))[1])
	assert.Regexp(t, `^volley: rank 0 of job 1 .* was killed, since rank 0 declared it failed: it is late\n$`, p.Wait().OK(t).Stderr)
}

func TestEndedJobsGiveBackSlotsAndDescriptors(t *testing.T) {
	t.Parallel()
	hostfile := filepath.Join(t.TempDir(), "hosts")
	require.NoError(t, os.WriteFile(hostfile, []byte("localhost max_slots=3\n"), 0o600))
	steps := []string{"spawn=2,sleep,600", "kill", "pause"}
	for range 5 {
		steps = append(steps, "spawn=2,sleep,600", "kill")
	}
	p, resume := startPaused(t, harness.Job(1, byItself(append(steps, "pause", "spawn=3,true")...), "--hostfile", hostfile, "--grace", "100ms"))
	descriptors := func(pauses int) []string {
		p.Await("paused", pauses)
		defer resume()
		open, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", p.PID())) // none where there is no /proc
		return open
	}
	before := descriptors(1)
	assert.Len(t, descriptors(2), len(before))
	assert.Contains(t, p.Wait().OK(t).Stdout, "error: host localhost takes at most 3 ranks, and has no room for 3 beside the 1 that run there")
}
