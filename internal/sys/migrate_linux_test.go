package sys

import (
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

func TestMigrateLeavesTheAffinityAndAllocatesNothing(t *testing.T) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	var before, after unix.CPUSet
	require.NoError(t, unix.SchedGetaffinity(0, &before))
	assert.Zero(t, testing.AllocsPerRun(100, Migrate))
	leaveProcessor(&before)
	require.NoError(t, unix.SchedGetaffinity(0, &after))
	assert.Equal(t, before, after)
}

func TestThisThreadIsRunnable(t *testing.T) { assert.Positive(t, runnableThreads()) }

func FuzzParseRunnable(f *testing.F) {
	f.Add("0.20 0.18 0.12 3/80 11206\n", uint16(3))
	f.Add("/", uint16(0))
	f.Add("1 -4/2", uint16(1000))
	f.Fuzz(func(t *testing.T, text string, count uint16) {
		assert.GreaterOrEqual(t, parseRunnable([]byte(text)), 0)
		assert.EqualValues(t, count, parseRunnable(fmt.Appendf(nil, "0.20 0.18 0.12 %d/%s", count, text)))
	})
}

func setOf(processors ...int) (set unix.CPUSet) {
	for _, processor := range processors {
		set.Set(processor)
	}
	return set
}

func TestRanksAreDealtOutEvenlyOverTheAllowedProcessors(t *testing.T) {
	allowed := setOf(1, 64, 1023)
	var homes []int
	for rank := range 7 {
		homes = append(homes, homeIn(&allowed, rank, 7).processor)
	}
	assert.Equal(t, []int{1, 1, 1, 64, 64, 1023, 1023}, homes)

	for _, none := range [][2]int{{0, 3}, {0, 0}, {-1, 7}, {7, 7}} {
		assert.Zero(t, homeIn(&allowed, none[0], none[1]), none)
	}
	one := setOf(5)
	assert.Zero(t, homeIn(&one, 0, 7))
}

func TestAHomeSuitsOnlyWhileTheRanksAreWhatRuns(t *testing.T) {
	for runnable, want := range map[int]bool{0: false, 5: false, 6: true, 11: true, 12: false} {
		assert.Equal(t, want, Home{ranks: 8}.suits(runnable), runnable)
	}
	assert.False(t, Home{}.suits(1))
}

// severalProcessors locks the test to a thread that ends with it, and returns that thread's affinity.
func severalProcessors(t *testing.T) (allowed unix.CPUSet) {
	runtime.LockOSThread()
	require.NoError(t, unix.SchedGetaffinity(0, &allowed))
	if allowed.Count() < 2 {
		t.Skip("it needs two processors")
	}
	t.Cleanup(func() { assert.NoError(t, unix.SchedSetaffinity(0, &allowed)) })
	return allowed
}

func TestReturningHomeLeavesTheAffinityAndAllocatesNothing(t *testing.T) {
	allowed := severalProcessors(t)
	first, last := homeIn(&allowed, 0, 2000), homeIn(&allowed, 1999, 2000)
	for _, before := range []unix.CPUSet{allowed, setOf(first.processor)} {
		require.NoError(t, unix.SchedSetaffinity(0, &before))
		assert.Zero(t, testing.AllocsPerRun(10, func() {
			last.Return()
			moveTo(first.processor)
			moveTo(last.processor)
		}))
		var after unix.CPUSet
		require.NoError(t, unix.SchedGetaffinity(0, &after))
		assert.Equal(t, before, after)
	}
}

// The test runs itself as a rank, behind a shell that does not exec.
func TestOnlyARankOfTheJobThatTheVariablesDescribeHasAHome(t *testing.T) {
	const ranks = 2000
	if want := os.Getenv("TEST_LAUNCHER"); want != "" {
		assert.Equal(t, want, strconv.Itoa(launcher()))
		assert.True(t, FindHome(ranks).Exists())
		assert.Zero(t, FindHome(ranks-1), "the variables are another job's")
		require.NoError(t, os.Unsetenv("MPI_LOCALRANKID"))
		assert.Zero(t, FindHome(ranks), "all ranks would have the same")
		return
	}
	severalProcessors(t)
	rank := exec.CommandContext(t.Context(), "sh", "-c", `"$@"; exit $?`, "sh", os.Args[0], "-test.run=^"+t.Name()+"$")
	rank.Env = append(os.Environ(), "MPI_LOCALRANKID=1", fmt.Sprint("MPI_LOCALNRANKS=", ranks), fmt.Sprint("TEST_LAUNCHER=", os.Getpid()))
	rank.SysProcAttr = &unix.SysProcAttr{Setpgid: true}
	output, err := rank.CombinedOutput()
	assert.NoError(t, err, "%s", output)
}
