package conformance

import (
	"os"
	"slices"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"
	"golang.org/x/sys/unix"
)

// watchLeaks fails a test that leaves goroutines or descriptors behind.
func watchLeaks(t testing.TB) {
	// The first pipe starts Go's poller, whose descriptors stay.
	r, w, err := os.Pipe()
	require.NoError(t, err)
	r.Close()
	w.Close()
	goroutines, before := goleak.IgnoreCurrent(), descriptors(t)
	t.Cleanup(func() {
		if !t.Failed() {
			assert.NoError(t, goleak.Find(goroutines), "goroutines have leaked")
			assert.Empty(t, descriptorsSince(t, before), "descriptors have leaked")
		}
	})
}

// descriptors lists those that are open.
func descriptors(t testing.TB) (open []int) {
	entries, err := os.ReadDir("/dev/fd")
	require.NoError(t, err)
	for _, entry := range entries {
		fd, err := strconv.Atoi(entry.Name())
		require.NoError(t, err)
		if _, err := unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0); err == nil {
			open = append(open, fd)
		}
	}
	return open
}

func descriptorsSince(t testing.TB, before []int) []int {
	return slices.DeleteFunc(descriptors(t), func(fd int) bool { return slices.Contains(before, fd) })
}
