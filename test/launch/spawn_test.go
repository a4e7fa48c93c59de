package launch_test

import (
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/volley/volley/internal/testing/harness"
)

// A parentKind is a way to start a program that spawns.
type parentKind func(steps ...string) []string

func byItself(steps ...string) []string { return harness.Program("script", steps...) }
func launched(steps ...string) []string { return harness.Job(1, byItself(steps...)) }

func withEachParent(t *testing.T, test func(*testing.T, parentKind)) {
	t.Run("by itself", func(t *testing.T) { test(t, byItself) })
	t.Run("launched", func(t *testing.T) { test(t, launched) })
}

// startPaused starts a command whose "pause" steps last until resume.
func startPaused(t *testing.T, command []string) (p *harness.Process, resume func(line ...string)) {
	input, stdin, err := os.Pipe()
	require.NoError(t, err)
	defer input.Close()
	t.Cleanup(func() { stdin.Close() })
	p = harness.Start(t, command, func(cmd *exec.Cmd) { cmd.Stdin = input })
	return p, func(line ...string) {
		_, err := io.WriteString(stdin, strings.Join(line, " ")+"\n")
		require.NoError(t, err)
	}
}

func touch(t *testing.T, path string) { require.NoError(t, os.WriteFile(path, nil, 0o600)) }

func TestSpawnedJobHasItsOwnPlace(t *testing.T) {
	withEachParent(t, func(t *testing.T, parent parentKind) {
		dir, err := filepath.EvalSymlinks(t.TempDir())
		require.NoError(t, err)
		require.NoError(t, os.Symlink("/bin/sh", filepath.Join(dir, "here")))
		p, resume := startPaused(t, parent("dir="+dir, "env=OWN=a b", `spawn=2,./here,-c,echo $PMI_RANK/$PMI_SIZE $SHARED $OWN $(pwd -P); cat`, "pause"))
		p.Await(dir, 2)
		resume()
		assert.Equal(t, []string{"0/2 all a b " + dir, "1/2 all a b " + dir, "paused"}, p.Wait().OK(t).Lines())
	})
}

func TestSpawnErrors(t *testing.T) {
	withEachParent(t, func(t *testing.T, parent parentKind) {
		for want, steps := range map[string][]string{
			`error: cannot run "nonesuch": executable file not found`: {"spawn=2,nonesuch"},
			`error: cannot work in "/nonesuch": no such file`:         {"dir=/nonesuch", "spawn=1,true"},
			`error: .*"true" has N = 0`:                               {"spawn=0,true"},
			`error: .*Env\[0\] of "true"`:                             {"env=word", "spawn=1,true"},
			`error: .*Hosts of "true"`:                                {"hosts=localhost:x", "spawn=1,true"},
			`lost: .*rank 0 .* exited with status 0`:                  {"hosts=localhost", "spawn=1,true", "lost"},
			`lost: .*rank 1 .* exited with status 3\nkilled`: {
				`spawn=2,sh,-c,[ $PMI_RANK = 1 ] && exit 3; exec "$0" -harness.rank ring,` + byItself()[0], "lost", "kill",
			},
			`killed\nlost: .*`: {"spawn=2,sleep,600", "kill", "lost"},
		} {
			result := harness.Start(t, parent(steps...)).Wait().OK(t)
			assert.Regexp(t, "^"+want, result.Stdout)
			assert.Empty(t, result.Stderr)
		}
	})
}

func TestConcurrentSpawns(t *testing.T) {
	withEachParent(t, func(t *testing.T, parent parentKind) {
		assert.Equal(t, harness.Result{}, harness.Start(t, parent("crowd=1,@ring")).Wait())
	})
}

func TestChildrenEndWithTheirParent(t *testing.T) {
	withEachParent(t, func(t *testing.T, parent parentKind) {
		// One job is of wrapped ranks, and the other never calls Init.
		p, resume := startPaused(t, parent(`spawn=2,sh,-c,"$0" -harness.rank stay; exit,`+byItself()[0], `spawn=1,sh,-c,echo pid $$; sleep 600`, "pause", "die"))
		children := pids(t, p.Await("pid ", 3))
		resume()
		assert.NotZero(t, p.Wait().Status)
		requireGone(t, children)
	})
}

func TestFreeChildrenOutliveTheirParent(t *testing.T) {
	withEachParent(t, func(t *testing.T, parent parentKind) {
		for _, way := range [][2]string{{"env=A=b", "release"}, {"ft", "env=A=b"}} {
			gate := filepath.Join(t.TempDir(), "gate")
			p, resume := startPaused(t, parent(way[0], "spawn=3,@orphan,"+gate, way[1], "pause", "sleep"))
			p.Await("pid ", 3)
			resume()
			caller := pids(t, p.Await("pid ", 4))[3:]
			require.NoError(t, unix.Kill(caller[0], unix.SIGKILL))
			requireGone(t, caller)
			touch(t, gate)
			p.Await("closed", 3)
		}
	})
}

func TestAbortEndsSiblingsWhoseParentHasGone(t *testing.T) {
	gate := filepath.Join(t.TempDir(), "gate")
	p, resume := startPaused(t, byItself("spawn=3,@orphan,"+gate+",abort", "release", "pause"))
	children := pids(t, p.Await("pid ", 3))
	resume()
	requireGone(t, []int{p.PID()})
	touch(t, gate)
	requireGone(t, children)
}

func TestFailingChildEndsOnlyItsOwnJob(t *testing.T) {
	withEachParent(t, func(t *testing.T, parent parentKind) {
		p, resume := startPaused(t, parent("spawn=3,@stay", "lost", "pause"))
		children := pids(t, p.Await("pid ", 3))
		require.NoError(t, unix.Kill(children[0], unix.SIGKILL))
		requireGone(t, children)
		p.Await("paused", 1)
		resume()
		result := p.Wait()
		assert.Regexp(t, `lost: .*rank . .* was killed by signal 9`, result.Stdout)
		assert.Regexp(t, `^volley: .*rank . .* was killed by signal 9 \(killed\)\n$`, result.Stderr)
	})
}

func TestChildrenInheritNoPlace(t *testing.T) {
	outer := harness.Env("SLURM_PROCID=0", "SLURM_NTASKS=1", "OMPI_COMM_WORLD_SIZE=1", "VOLLEY_SECRET=hidden", "VOLLEY_VERBOSE=off", "KEPT=yes")
	result := harness.Start(t, byItself("spawn=1,env", "lost"), outer).Wait().OK(t)
	assert.NotRegexp(t, "SLURM_PROCID|OMPI_|hidden", result.Stdout)
	assert.Subset(t, result.Lines(), []string{"VOLLEY_VERBOSE=off", "KEPT=yes", "PMI_SIZE=1"})
	assert.Contains(t, harness.Start(t, byItself("hosts=ada@localhost", "spawn=1,true")).Wait().Stdout, "cannot spawn on ada@localhost: only a job")
}
