package trace_test

import (
	"fmt"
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

// obey is call, on threads that wait for the end of its input. What it does before must not count.
func obey(args []string) error {
	callsOf(4000)()
	if err := touch([]string{"2000"}); err != nil {
		return err
	}
	onThreads(true, callsOf(number(args[0])))
	return nil
}

// startHeld starts a command and waits until it is ready. Release ends its input.
func startHeld(t *testing.T, command []string) (p *harness.Process, release func()) {
	input, hold, err := os.Pipe()
	require.NoError(t, err)
	defer input.Close()
	p = harness.Start(t, command, func(cmd *exec.Cmd) { cmd.Stdin = input })
	release = func() { hold.Close() }
	t.Cleanup(release)
	p.Await("ready", 1)
	return p, release
}

func attach(t *testing.T, words ...any) *harness.Process {
	tracer := harness.Start(t, tracing(t, words...), harness.MergeOutput)
	tracer.Await("attached", 1)
	return tracer
}

func nameOf(p *harness.Process) string { return fmt.Sprint("pid ", p.PID()) }

func TestAttachingLastsUntilAllHaveExited(t *testing.T) {
	t.Parallel()
	first, releaseFirst := startHeld(t, harness.Program("obey", "8000"))
	second, releaseSecond := startHeld(t, append(harness.Shell(`echo ready; read line; "$@"; :`, "sh"), harness.Program("call", "12000")...))
	bystander, releaseBystander := startHeld(t, harness.Program("obey", "20000"))
	tracer := attach(t, "--pid", fmt.Sprint(first.PID(), ",", second.PID()))
	releaseFirst()
	releaseBystander()
	first.Wait().OK(t)
	bystander.Wait().OK(t)
	releaseSecond()

	r := reportOf(t, tracer)
	assert.Contains(t, r.details(nameOf(first)).text, "getppid 8000,")
	assert.Less(t, r.count(nameOf(first), "faults"), 2000)
	assert.Contains(t, r.details(nameOf(second)).text, "getppid 12000,", "its child counts")
	assert.Equal(t, 2, strings.Count(r.text, "system calls:"))
}

func TestDetachingLeavesTheProcessRunning(t *testing.T) {
	t.Parallel()
	target, release := startHeld(t, harness.Program("obey", "0"))
	tracer := attach(t, "--pid", target.PID())
	tracer.Signal(unix.SIGINT)
	reportOf(t, tracer).details(nameOf(target))
	traced(t, "--timeout", "10ms", "--pid", target.PID()).details(nameOf(target))
	release()
	target.Wait().OK(t)
}

func TestAttachingInAPIDNamespace(t *testing.T) {
	t.Parallel()
	script := `(while :; do :; done) & echo "target $!"; "$@" $!`
	command := append([]string{"unshare", "--pid", "--kill-child", "sh", "-c", script, "sh"}, tracing(t, "--timeout", "100ms", "--pid")...)
	r := reportOf(t, harness.Start(t, command))
	assert.Contains(t, r.details("pid "+r.find(`target (\d+)`)).text, `: "sh"`)
}

func TestBadPIDs(t *testing.T) {
	t.Parallel()
	target, _ := startHeld(t, harness.Program("obey", "0"))
	tasks, err := filepath.Glob(fmt.Sprintf("/proc/%d/task/*", target.PID()))
	require.NoError(t, err)
	thread := number(filepath.Base(tasks[0]))
	if thread == target.PID() {
		thread = number(filepath.Base(tasks[1]))
	}
	const neverUsed = 1 << 22
	for pid, want := range map[int]string{thread: "it is a thread", neverUsed: "no such process"} {
		result := harness.Start(t, tracing(t, "--pid", pid)).Wait()
		assert.Equal(t, 1, result.Status)
		assert.Contains(t, result.Stderr, fmt.Sprintf("cannot attach to %d: %s", pid, want))
	}
}
