//go:build linux

package launch_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/volley/volley/internal/testing/harness"
	"github.com/volley/volley/internal/testing/testenv"
)

var allowedCPUs = regexp.MustCompile(`Cpus_allowed_list:\s*(\S+)`)

// printCPUs prints the rank, the distinct masks of its threads, and the CPUs that Go counts.
func printCPUs([]string) error {
	threads, _ := filepath.Glob("/proc/self/task/*/status")
	var masks []string
	for _, thread := range threads {
		status, err := os.ReadFile(thread)
		if err != nil {
			return err
		}
		masks = append(masks, string(allowedCPUs.FindSubmatch(status)[1]))
	}
	fmt.Println(os.Getenv("PMI_RANK"), slices.Compact(masks), runtime.GOMAXPROCS(0))
	return nil
}

// twoCores returns two CPUs that the test may use and that share no core.
func twoCores(t *testing.T) (a, b string) {
	var mask unix.CPUSet
	require.NoError(t, unix.SchedGetaffinity(0, &mask))
	var cpus, cores []string
	for cpu := range 1024 {
		core, err := os.ReadFile(fmt.Sprintf("/sys/devices/system/cpu/cpu%d/topology/thread_siblings_list", cpu))
		if err == nil && mask.IsSet(cpu) && !slices.Contains(cores, string(core)) {
			cpus, cores = append(cpus, strconv.Itoa(cpu)), append(cores, string(core))
		}
	}
	if len(cpus) < 2 {
		testenv.Missing(t, "this test needs two cores")
	}
	return cpus[0], cpus[1]
}

func TestBinding(t *testing.T) {
	a, b := twoCores(t)
	under := func(cpus string, command []string) []string {
		taskset := []string{testenv.Command(t, "taskset"), "-c", cpus}
		return harness.Start(t, append(taskset, command...), harness.Env("GOMAXPROCS=")).Wait().OK(t).Lines()
	}
	both := a + "," + b
	free, onA, onB := under(both, harness.Program("cpus"))[0], " ["+a+"] 1", " ["+b+"] 1"
	for _, c := range []struct {
		inherited string
		flags     string
		want      []string
	}{
		{both, "", []string{"0" + free}},
		{both, "", []string{"0" + free, "1" + free, "2" + free}},
		{both, "--bind-to core", []string{"0" + onA, "1" + onB, "2" + onA}},
		{both, "--bind-to share", []string{"0" + free}},
		{both, "--bind-to share", []string{"0" + onA, "1" + onB}},
		{b, "", []string{"0" + onB, "1" + onB}},
		{b, "--bind-to core", []string{"0" + onB, "1" + onB}},
		{b, "--bind-to share", []string{"0" + onB, "1" + onB}},
	} {
		job := harness.Job(len(c.want), harness.Program("cpus"), strings.Fields(c.flags)...)
		assert.Equal(t, c.want, under(c.inherited, job), "%q on %s", c.flags, c.inherited)
	}
}

func TestProcessThatLeavesTheSessionIsKilled(t *testing.T) {
	script := testenv.Command(t, "setsid") + ` sh -c 'sleep 600 & echo pid $!; wait'; true`
	job, escaped := startAndAwait(t, 2, harness.Shell(script))
	job.Signal(unix.SIGKILL)
	requireGone(t, escaped)
}

// The jobs get a /dev/shm of their own, since other programs' files come and go in the machine's.
func TestKilledJobsLeaveNothingInDevShm(t *testing.T) {
	t.Parallel()
	killJobs(t, testenv.Command(t, "mount")+` --bind "$0" /dev/shm`, harness.Isolated(t, unix.CLONE_NEWNS))
}

func TestStopAndContinue(t *testing.T) {
	job, ranks := startAndAwait(t, 2, harness.Program("signals"))
	job.Signal(unix.SIGTSTP)
	for _, pid := range append(ranks, job.PID()) {
		require.NoError(t, harness.AwaitStop(pid))
	}
	job.Signal(unix.SIGCONT)
	job.Signal(unix.SIGUSR1)
	job.Await("got user", 2)
}

func TestFullDiskIsAFailure(t *testing.T) {
	result := harness.Start(t, harness.Shell(`"$0" "$@" >/dev/full`, harness.Job(1, []string{"echo"})...)).Wait()
	assert.Equal(t, 1, result.Status)
	assert.Contains(t, result.Stderr, "no space left")
}

// openTerminal returns a new terminal's keyboard, and an adjustment that starts a command on it.
func openTerminal(t *testing.T) (*os.File, func(*exec.Cmd)) {
	keyboard, err := os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0)
	if err != nil {
		testenv.Missing(t, "this test needs a terminal: %v", err)
	}
	t.Cleanup(func() { keyboard.Close() })
	require.NoError(t, unix.IoctlSetPointerInt(int(keyboard.Fd()), unix.TIOCSPTLCK, 0))
	number, err := unix.IoctlGetUint32(int(keyboard.Fd()), unix.TIOCGPTN)
	require.NoError(t, err)
	terminal, err := os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_RDWR|unix.O_NOCTTY, 0)
	require.NoError(t, err)
	t.Cleanup(func() { terminal.Close() })
	return keyboard, func(cmd *exec.Cmd) {
		cmd.Stdin, cmd.SysProcAttr = terminal, &syscall.SysProcAttr{Setsid: true, Setctty: true}
	}
}

func TestTerminal(t *testing.T) {
	keyboard, onTerminal := openTerminal(t)
	script := harness.Shell(`read line; echo "read $line"; exec "$0" "$@"`, harness.Program("signals")...)
	job := harness.Start(t, harness.Job(2, script), onTerminal)
	fmt.Fprintln(keyboard, "typed")
	job.Await("read typed\n", 1)
	job.Await("pid ", 2)
	fmt.Fprint(keyboard, "\x03")
	result := job.Wait()
	assert.Equal(t, 130, result.Status)
	assert.Equal(t, 2, strings.Count(result.Stdout, "got interrupt"))
}

// The agent here stays on this host, but the launcher must relay the input as to any other.
func TestRelayedTerminalIsLeftAloneInTheBackground(t *testing.T) {
	t.Parallel()
	keyboard, onTerminal := openTerminal(t)
	agent := filepath.Join(t.TempDir(), "agent")
	require.NoError(t, os.WriteFile(agent, []byte(`eval "$2"`), 0o600))
	command := harness.Job(1, []string{"cat"}, "--host", "user@127.0.0.1", "--launch-agent", "sh "+agent)
	script := `set -m; "$0" "$@"; bg >&2; echo resumed; sleep 0.5; read line; echo "shell read $line"; jobs; fg >&2`
	job := harness.Start(t, harness.Shell(script, command...), onTerminal)
	fmt.Fprintln(keyboard, "first")
	job.Await("first\n", 1)
	fmt.Fprint(keyboard, "\x1a")
	job.Await("resumed\n", 1)
	fmt.Fprintln(keyboard, "this")
	job.Await("Running", 1)
	fmt.Fprint(keyboard, "second\n\x04")
	assert.Regexp(t, `^first\nresumed\nshell read this\n.*Running.*\nsecond\n$`, job.Wait().OK(t).Stdout)
}

func TestBackgroundJobLeavesTheTerminalAlone(t *testing.T) {
	keyboard, onTerminal := openTerminal(t)
	fmt.Fprintln(keyboard, "for the shell")
	script := harness.Shell(`set -m; "$0" "$@" & wait; read line; echo "shell read $line"`, harness.Job(1, []string{"cat"})...)
	assert.Equal(t, "shell read for the shell\n", harness.Start(t, script, onTerminal).Wait().OK(t).Stdout)
}
