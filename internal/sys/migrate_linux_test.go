package sys

import (
	"fmt"
	"runtime"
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
