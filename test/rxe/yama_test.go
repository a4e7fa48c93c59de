//go:build verbs

package rxe_test

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/volley/volley"
	"github.com/volley/volley/internal/sys"
	"github.com/volley/volley/internal/testing/harness"
	"github.com/volley/volley/internal/testing/ranks"
	"github.com/volley/volley/internal/testing/rxe"
)

// These tests need no RDMA. They are here because the virtual machine's kernel has Yama, and its settings may be changed.

// mayPeek reports whether the kernel lets this process read another. It checks that before it looks at the address.
func mayPeek(pid int) bool {
	return errors.Is(sys.ReadProcessMemory(pid, 1, make([]byte, 1)), syscall.EFAULT)
}

// peekAtPeers prints at rank 0 whom it may read. With "spawn" the job first grows by one. With "hold" it then waits
// for its standard input to end.
func peekAtPeers(args []string) error {
	return ranks.InJob(func(p *volley.Process) (err error) {
		all, others := p.World(), p.Parent()
		if slices.Contains(args, "spawn") {
			child := harness.Program("peek")
			others, err = all.Spawn(forever, 0, volley.Command{Path: child[0], Args: child[1:], N: 1})
		}
		if others != nil {
			all, err = others.Merge(forever, p.Parent() != nil)
		}
		if err != nil {
			return err
		}
		pids := make([]int, all.Size())
		if err := volley.Allgather(forever, all, []int{os.Getpid()}, pids); err != nil {
			return err
		}
		if all.Rank() == 0 {
			var allowed []bool
			for _, pid := range pids[1:] {
				allowed = append(allowed, mayPeek(pid))
			}
			fmt.Println(pids[1], allowed)
		}
		if slices.Contains(args, "hold") {
			_, _ = fmt.Scanln()
		}
		return all.Barrier(forever)
	})
}

func peekAsStranger(args []string) error {
	pid, err := strconv.Atoi(args[0])
	fmt.Println(mayPeek(pid))
	return err
}

func setPtraceScope(t *testing.T, scope string) {
	rxe.NeedVM(t)
	set := func(scope string) {
		require.NoError(t, os.WriteFile("/proc/sys/kernel/yama/ptrace_scope", []byte(scope), 0))
	}
	set(scope)
	t.Cleanup(func() { set("0") })
	t.Chdir("/")
	t.Setenv("VOLLEY_BTL", "shm")
}

func asNobody(command []string) []string {
	return append(strings.Fields("setpriv --reuid 65534 --regid 65534 --clear-groups"), command...)
}

func TestYamaAllowsTheJobAndNoStranger(t *testing.T) {
	setPtraceScope(t, "1")
	input, release, err := os.Pipe()
	require.NoError(t, err)
	defer input.Close()
	defer release.Close()
	// The stranger and the launcher are children of one shell.
	const script = `exec 3<&0; "$@" <&3 | { read pid allowed; echo "$allowed"; $0 $pid; cat; }`
	shell := harness.Shell(script, strings.Join(harness.Program("stranger"), " "))
	job := harness.Job(2, harness.Wrapped(harness.Program("peek", "spawn", "hold")))
	running := harness.Start(t, asNobody(append(shell, job...)), func(cmd *exec.Cmd) { cmd.Stdin = input })
	assert.Equal(t, "[true true]\nfalse\n", running.Await("\n", 2))
	release.Close()
	running.Wait().OK(t)
}

func TestYamaIsNotToldMore(t *testing.T) {
	setPtraceScope(t, "1")
	peek := harness.Program("peek")
	for name, c := range map[string]struct {
		command []string
		want    string
	}{
		"without single copy": {asNobody(harness.Job(2, peek, "--param", "shm_single_copy=off")), "[false]"},
		"a launcher that is process 1": { // so each daemon stands for itself
			append(strings.Fields("unshare --pid --fork --mount-proc"), asNobody(harness.Job(2, harness.Program("peek", "spawn")))...), "[true false]",
		},
		"ranks that cannot see the launcher": {
			harness.Job(2, slices.Concat(strings.Fields("unshare --pid --fork strace -f -e trace=prctl"), peek)), "[true]", // it reads itself
		},
	} {
		result := harness.Start(t, c.command).Wait().OK(t)
		assert.Contains(t, result.Stdout, c.want, name)
		assert.NotContains(t, result.Stderr, "PR_SET_PTRACER", name)
	}
}

func TestYamaAllowsSingleCopy(t *testing.T) {
	setPtraceScope(t, "1")
	const refused = "the kernel refuses single copy"
	command := asNobody(tagged(t, "bench latency -m 1M:1M -i 1 -x 0 --param verbose=on"))
	assert.NotContains(t, bench(t, "shm", command), refused)
	assert.Regexp(t, "(?s)access +allowed among the ranks of one `volley run`.*one copy under `volley run`",
		harness.Start(t, asNobody(tagged(t, "info"))).Wait().OK(t).Stdout)

	setPtraceScope(t, "2")
	assert.Contains(t, bench(t, "shm", command), refused)
	assert.Regexp(t, `access +refused.*\n.*ptrace_scope is 2`, harness.Start(t, asNobody(tagged(t, "info"))).Wait().OK(t).Stdout)
}
