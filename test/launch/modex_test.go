package launch_test

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"
	"golang.org/x/sys/unix"

	"github.com/volley/volley/internal/testing/harness"
	"github.com/volley/volley/internal/testing/ranks"
	"github.com/volley/volley/internal/testing/testenv"
	"github.com/volley/volley/modex"
)

// launchers returns a command line that runs n ranks of a command.
var launchers = map[string]func(t *testing.T, n int, command []string) []string{
	"volley": func(_ *testing.T, n int, command []string) []string { return harness.Job(n, command) },
	"hydra": func(t *testing.T, n int, command []string) []string {
		return append([]string{testenv.Command(t, "mpiexec.mpich"), "-n", strconv.Itoa(n)}, command...)
	},
}

func underEachLauncher(t *testing.T, test func(t *testing.T, run func(n int, command []string) harness.Result)) {
	for name, launcher := range launchers {
		t.Run(name, func(t *testing.T) {
			test(t, func(n int, command []string) harness.Result { return harness.Start(t, launcher(t, n, command)).Wait() })
		})
	}
}

// exchange reads every rank's records, and prints its name.
func exchange([]string) error {
	m, err := ranks.Publish()
	if err != nil {
		return err
	}
	if err := ranks.ReadAll(m); err != nil {
		return err
	}
	fmt.Printf("%v of %d\n", m.Self(), m.Size())
	return errors.Join(m.Close(), goleak.Find())
}

func TestExchange(t *testing.T) {
	underEachLauncher(t, func(t *testing.T, run func(int, []string) harness.Result) {
		var jobs []string
		for _, command := range [][]string{harness.Program("exchange"), harness.Wrapped(harness.Program("exchange"))} {
			lines := run(3, command).OK(t).Lines()
			require.NotEmpty(t, lines)
			job, _, _ := strings.Cut(lines[0], ".")
			assert.Equal(t, []string{job + ".0 of 3", job + ".1 of 3", job + ".2 of 3"}, lines)
			jobs = append(jobs, job)
		}
		assert.NotEqual(t, jobs[0], jobs[1])
	})
}

// abort has the last rank abort, while the others wait in the fence.
func abort(args []string) error {
	m, err := modex.Detect(forever)
	if err != nil {
		return err
	}
	if m.Self().Rank == m.Size()-1 {
		code, _ := strconv.Atoi(args[0])
		m.Abort(code, "\x1b[2Jout of cheese")
	}
	return m.Fence(forever)
}

func TestAbort(t *testing.T) {
	statuses := map[string]int{"7": 7, "0": 1, "256": 1}
	underEachLauncher(t, func(t *testing.T, run func(int, []string) harness.Result) {
		for code, want := range statuses {
			assert.Equal(t, want, run(2, harness.Program("abort", code)).Status)
		}
	})
	for code, want := range statuses {
		result := harness.Start(t, harness.Program("abort", code)).Wait()
		assert.Equal(t, harness.Result{Status: want, Stderr: "volley: abort at rank 0: ?[2Jout of cheese\n"}, result)
	}
	result := run(t, 2, harness.Shell(`"$0" "$@"; true`, harness.Program("abort", "7")...))
	assert.Equal(t, 7, result.Status, "a wrapper cannot hide an abort")
	assert.Regexp(t, `(?s)out of cheese\n.*volley: rank 1 .* aborted the job with status 7\n$`, result.Stderr)
}

// parent gives other programs, and itself, every chance to take its rank.
func parent([]string) error {
	number, _ := strconv.Atoi(os.Getenv("PMI_FD"))
	child := func(files []*os.File) error {
		command := harness.Program("detect")
		cmd := exec.Command(command[0], command[1:]...)
		cmd.Stdout, cmd.ExtraFiles = os.Stdout, files
		return cmd.Run()
	}
	if err := child(nil); err != nil {
		return err
	}
	m, err := modex.Detect(forever)
	if err != nil {
		return err
	}
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM, 0)
	if err != nil {
		return err
	}
	sameNumber := append(make([]*os.File, number-3), os.NewFile(uintptr(pair[0]), "unrelated"))
	if err := errors.Join(child(sameNumber), ranks.Detect(nil), m.Fence(forever), m.Close(), ranks.Detect(nil)); err != nil {
		return err
	}
	if n, _, _ := unix.Recvfrom(pair[1], make([]byte, 1), unix.MSG_DONTWAIT); n > 0 {
		return errors.New("the child wrote to an unrelated socket")
	}
	return nil
}

func TestRankIsTakenOnce(t *testing.T) {
	underEachLauncher(t, func(t *testing.T, run func(int, []string) harness.Result) {
		output := run(2, harness.Program("parent")).OK(t).Stdout
		assert.Equal(t, 4, strings.Count(output, "belongs to the rank that started this program"), output)
		assert.Equal(t, 4, strings.Count(output, "already joined"), output)
	})
	lines := run(t, 1, harness.Shell(`"$0" "$@"; "$0" "$@"`, harness.Program("detect")...)).OK(t).Lines()
	require.Len(t, lines, 2)
	assert.Contains(t, lines[1], "has_taken_this_rank")
}

func TestDescriptorThatIsNoSocketIsLeftAlone(t *testing.T) {
	result := harness.Start(t, harness.Program("detect"), harness.Env("PMI_FD=2", "PMI_RANK=0", "PMI_SIZE=4")).Wait().OK(t)
	assert.Contains(t, result.Stdout, `refused: started by a PMI launcher`)
	assert.Empty(t, result.Stderr)
}

func TestNestedJobs(t *testing.T) {
	lines := run(t, 2, harness.Job(3, harness.Program("detect"))).OK(t).Lines()
	assert.Equal(t, slices.Repeat([]string{"joined a job of 3"}, 6), lines)
}

func TestUnderDebugger(t *testing.T) {
	t.Parallel()
	// gdb fails or hangs if a thread starts while the process exits. So it stops the program just before, and takes its status.
	status := map[string]string{"amd64": "$rdi", "arm64": "$x0"}[runtime.GOARCH]
	gdb := []string{
		testenv.Command(t, "gdb"), "-nx", "-batch", "-readnever",
		"-ex", "catch syscall exit_group", "-ex", "run", "-ex", "quit " + status, "--args",
	}
	result := run(t, 2, append(gdb, harness.Program("detect")...)).OK(t)
	assert.Equal(t, 2, strings.Count(result.Stdout, "joined a job of 2"), result)
}
