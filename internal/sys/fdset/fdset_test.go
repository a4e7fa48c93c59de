package fdset_test

import (
	"net"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/volley/volley/internal/sys"
	"github.com/volley/volley/internal/sys/fdset"
)

func newSet(t *testing.T) *fdset.Set {
	set, err := fdset.New()
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, set.Close()) })
	return set
}

func socketPair(t *testing.T) (near, far int) {
	fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM, 0)
	require.NoError(t, err)
	t.Cleanup(func() {
		unix.Close(fds[0])
		unix.Close(fds[1])
	})
	return fds[0], fds[1]
}

func poke(t *testing.T, fd int) {
	_, err := unix.Write(fd, []byte{1})
	require.NoError(t, err)
}

func readable(t *testing.T, fd int) bool {
	for {
		n, err := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, 0)
		if err != unix.EINTR {
			require.NoError(t, err)
			return n == 1
		}
	}
}

func hasFlag(t *testing.T, fd, command, flag int) bool {
	flags, err := unix.FcntlInt(uintptr(fd), command, 0)
	require.NoError(t, err)
	return flags&flag != 0
}

func TestReportsForAsLongAsReady(t *testing.T) {
	set := newSet(t)
	near, far := socketPair(t)
	require.True(t, hasFlag(t, set.Descriptor(), unix.F_GETFD, unix.FD_CLOEXEC))
	require.NoError(t, set.Watch(near, fdset.Read))
	require.Empty(t, set.Ready())
	require.False(t, readable(t, set.Descriptor()))

	poke(t, far)
	for interest, want := range map[fdset.Interest]fdset.Event{
		fdset.Read:               {FD: near, Readable: true},
		fdset.Write:              {FD: near, Writable: true},
		fdset.Read | fdset.Write: {FD: near, Readable: true, Writable: true},
	} {
		require.NoError(t, set.Watch(near, interest))
		for range 2 {
			require.Equal(t, []fdset.Event{want}, set.Ready())
			require.True(t, readable(t, set.Descriptor()))
		}
	}

	set.Forget(near)
	require.Empty(t, set.Ready())
	require.False(t, readable(t, set.Descriptor()))
	require.Error(t, set.Watch(-1, fdset.Read))
}

func TestHangUpIsReadable(t *testing.T) {
	set := newSet(t)
	near, far := socketPair(t)
	require.NoError(t, set.Watch(near, fdset.Read))
	require.NoError(t, unix.Shutdown(far, unix.SHUT_RDWR))
	require.Equal(t, []fdset.Event{{FD: near, Readable: true}}, set.Ready())
}

func TestReportsEveryMemberWithoutAllocating(t *testing.T) {
	const members = 100
	set := newSet(t)
	for range members {
		near, far := socketPair(t)
		require.NoError(t, set.Watch(near, fdset.Read|fdset.Write))
		poke(t, far)
	}
	require.Len(t, set.Ready(), members)
	require.Zero(t, testing.AllocsPerRun(10, func() { set.Ready() }))
}

func TestDetach(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer listener.Close()
	near, err := net.Dial("tcp", listener.Addr().String())
	require.NoError(t, err)
	far, err := listener.Accept()
	require.NoError(t, err)
	defer far.Close()

	fd, err := sys.DupSocket(near)
	near.Close()
	require.NoError(t, err)
	defer unix.Close(fd)
	require.True(t, hasFlag(t, fd, unix.F_GETFD, unix.FD_CLOEXEC))
	require.True(t, hasFlag(t, fd, unix.F_GETFL, unix.O_NONBLOCK))
	poke(t, fd)
	_, err = far.Read(make([]byte, 1))
	require.NoError(t, err)

	_, err = sys.DupSocket(near)
	require.ErrorIs(t, err, net.ErrClosed)
}
