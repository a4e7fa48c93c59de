package sys

import (
	"runtime"
	"strconv"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

func TestRemotenessFollowsTheAffinity(t *testing.T) {
	runtime.LockOSThread() // never unlocked, so the thread and its mask end with the test
	allowed := allowedCPUs()
	require.NotEmpty(t, allowed)
	cpu := allowed[len(allowed)-1]
	var mask unix.CPUSet
	mask.Set(cpu)
	require.NoError(t, unix.SchedSetaffinity(0, &mask))
	sysfs := fstest.MapFS{
		"near/device/local_cpulist": {Data: []byte(strconv.Itoa(cpu) + "\n")},
		"far/device/local_cpulist":  {Data: []byte(strconv.Itoa(cpu+1) + "-4095\n")},
	}
	for dir, want := range map[string]int{"near/device": 0, "virtual/device": 1, "far/device": 2} {
		assert.Equal(t, want, Remoteness(sysfs, dir), dir)
	}
}
