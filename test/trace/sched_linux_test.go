package trace_test

import (
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"golang.org/x/sys/unix"

	"github.com/volley/volley"
	"github.com/volley/volley/internal/testing/harness"
	"github.com/volley/volley/internal/testing/ranks"
)

const work = 30 * time.Millisecond

// compute uses a CPU, and prints how long the scheduler itself says that its thread waited.
func compute([]string) error {
	runtime.LockOSThread()
	before, err := threadTimes()
	now := before
	for err == nil && now.ran-before.ran < work {
		now, err = threadTimes()
	}
	fmt.Println("the thread waited", now.waited-before.waited)
	return err
}

type times struct{ ran, waited time.Duration }

func threadTimes() (t times, err error) {
	text, err := os.ReadFile("/proc/thread-self/schedstat")
	if err == nil {
		_, err = fmt.Sscan(string(text), &t.ran, &t.waited)
	}
	return t, err
}

// startHog keeps a CPU busy until the test ends.
func startHog(t *testing.T, cpu, name string) *harness.Process {
	hog := harness.Start(t, favoured(-5, "taskset", "-c", cpu, "sh", "-c",
		`printf %s "$0" >/proc/self/comm; echo hogging; while :; do :; done`, name),
		func(cmd *exec.Cmd) { cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Pdeathsig: unix.SIGKILL} })
	hog.Await("hogging", 1)
	return hog
}

func TestAHogIsNamed(t *testing.T) {
	hogged, free := cpus(t)
	command := tracing(t, "--tag-output", "-n", 1, "taskset", "-c", hogged, harness.Program("compute"),
		":", "-n", 1, "taskset", "-c", free, harness.Program("compute"))
	hog := startHog(t, hogged, "hog\x1b[2J\n\xff")
	r := reportOf(t, harness.Start(t, append([]string{"taskset", "-c", free}, command...)))

	assert.NotContains(t, r.text, "\x1b")
	name := regexp.QuoteMeta(fmt.Sprintf(`"hog\x1b[2J\n\xff" (pid %d)`, hog.PID()))
	victim := r.details("rank 0")
	assert.Greater(t, r.duration(victim.find(`^ +(\S+) +\d+  `+name)), work/3)
	assert.Positive(t, number(victim.find(`(\d+)  `+name)), "preemptions")
	assert.Regexp(t, `< [\d.]+ms +[1-9]`, victim.text, "the histogram has the long waits")
	assert.Contains(t, r.text, "rank 0: waited for a CPU up to")
	assert.Greater(t, r.count("rank 0", "preempted"), r.count("rank 0", "yielded"))
	assert.NotRegexp(t, name, r.details("rank 1").text)

	assert.GreaterOrEqual(t, r.duration(r.cell("rank 0", "ran")), work)
	assert.Greater(t, r.duration(r.cell("rank 0", "waited")), r.duration(r.find(`0.*the thread waited (.*)`))*9/10)
}

// yield offers its CPU again and again, and then competes for it.
func yield([]string) error {
	return ranks.InJob(func(p *volley.Process) error {
		for range 100 {
			_, _, _ = unix.RawSyscall(unix.SYS_SCHED_YIELD, 0, 0, 0)
		}
		if err := p.World().Barrier(forever); err != nil {
			return err
		}
		return compute(nil)
	})
}

func TestRanksOnOneCoreNameEachOther(t *testing.T) {
	cpu, _ := cpus(t)
	r := traced(t, "-n", 2, favoured(-10, "taskset", "-c", cpu), harness.Program("yield"))
	assert.Regexp(t, `\d  rank 1\n`, r.details("rank 0").text)
	assert.Regexp(t, `\d  rank 0\n`, r.details("rank 1").text)
	assert.Positive(t, r.count("rank 0", "yielded")+r.count("rank 1", "yielded"))
}

func TestAHogInAnotherPIDNamespaceHasNoPID(t *testing.T) {
	cpu, _ := cpus(t)
	command := tracing(t, "-n", 1, "taskset", "-c", cpu, "sh", "-c", `echo "I am $$"; exec "$@"`, "sh", harness.Program("compute"))
	startHog(t, cpu, "outsider")
	r := reportOf(t, harness.Start(t, append(strings.Fields("unshare --pid --kill-child --mount-proc"), command...)))
	assert.Equal(t, r.find(`I am (\d+)`), r.find(`^rank 0: .*, pid (\d+)`))
	assert.Contains(t, r.details("rank 0").text, `"outsider" (another pid namespace)`)
}

// hop moves its thread to each CPU in turn.
func hop(cpus []string) error {
	runtime.LockOSThread()
	for _, cpu := range cpus {
		var mask unix.CPUSet
		mask.Set(number(cpu))
		if err := unix.SchedSetaffinity(0, &mask); err != nil {
			return err
		}
	}
	return nil
}

func TestMigrations(t *testing.T) {
	first, second := cpus(t)
	command := tracing(t, "-n", 1, harness.Program("hop", slices.Repeat([]string{second, first}, 20)...), ":", "-n", 1, harness.Program("hop"))
	r := reportOf(t, harness.Start(t, append([]string{"taskset", "-c", first}, command...)))
	assert.InDelta(t, 40, r.count("rank 0", "migrated"), 2, "a thread that starts meanwhile may move too")
	assert.Zero(t, r.count("rank 1", "migrated"))
}
