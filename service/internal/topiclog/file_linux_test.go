package topiclog

import (
	"bytes"
	"fmt"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/volley/volley/internal/sys"
)

func TestNoReaderCanChangeALog(t *testing.T) {
	l, w := newTestLog(t, MinSize)
	reopened, err := os.OpenFile(fmt.Sprint("/proc/self/fd/", l.FD), os.O_RDWR, 0)
	require.NoError(t, err)
	defer reopened.Close()
	for _, fd := range []int{l.FD, int(reopened.Fd())} {
		mapped, err := Open(fd, MinSize)
		require.NoError(t, err)
		r := mapped.Reader(w.Mark)
		write(w, []byte("news"), Never)
		_ = unix.Madvise(mapped.memory, unix.MADV_REMOVE) // QEMU says that it has worked
		_, mapErr := sys.MapShared(fd, 4096, false)
		_, writeErr := unix.Pwrite(fd, []byte{1}, 0)
		for name, err := range map[string]error{
			"mmap": mapErr, "write": writeErr, "truncate": unix.Ftruncate(fd, 0),
			"mprotect":   unix.Mprotect(mapped.memory, unix.PROT_READ|unix.PROT_WRITE),
			"punch hole": unix.Fallocate(fd, unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_KEEP_SIZE, 0, 8192),
		} {
			assert.ErrorIs(t, err, os.ErrPermission, name)
		}
		got, _ := r.Next()
		assert.Equal(t, "news", string(got))
		mapped.Unmap()
	}
}

func TestAFileOfAnotherSizeOrWithNoSealIsRefused(t *testing.T) {
	l, _ := newTestLog(t, MinSize)
	_, err := Open(l.FD, 2*MinSize)
	assert.ErrorContains(t, err, "a file has")
	_, err = OpenCursor(l.FD)
	assert.ErrorContains(t, err, "a file has")
	_, err = OpenCursor(int(os.Stdin.Fd()))
	assert.ErrorContains(t, err, "not sealed")
}

func TestAMessageThatIsLeftNoLongerFollowsTheLog(t *testing.T) {
	l, w := newTestLog(t, 40_000)
	for length := 0; length <= 10_000; length += 250 {
		mapped, err := Open(l.FD, l.Size)
		require.NoError(t, err)
		r, want := mapped.Reader(w.Mark), bytes.Repeat([]byte{1}, length)
		write(w, want, Never)
		message, _ := r.Next()
		remnant, err := mapped.UnmapAllBut(message)
		require.NoError(t, err)
		assert.LessOrEqual(t, len(remnant), length+2*os.Getpagesize())
		for range 5 {
			write(w, make([]byte, 9000), Never)
		}
		assert.True(t, bytes.Equal(want, message))
		maps, err := os.ReadFile("/proc/self/maps")
		require.NoError(t, err)
		assert.Equal(t, 1, bytes.Count(maps, []byte("volley-topic")))
		remnant.Unmap()
	}
}
