package shm

import (
	"os/exec"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

// A child of the peer may hold its socket open after the peer has gone, and the pid is free.
func TestAPeerIsKnownByItsPidfd(t *testing.T) {
	sockets, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	require.NoError(t, err)
	defer unix.Close(sockets[0])
	defer unix.Close(sockets[1])
	self, err := openPeer(sockets[0])
	require.NoError(t, err)
	defer self.close()
	require.GreaterOrEqual(t, self.fd, 0)

	start := func() *exec.Cmd {
		cmd := exec.CommandContext(t.Context(), "sleep", "60")
		require.NoError(t, cmd.Start())
		return cmd
	}
	gone, stranger := start(), start()
	fd, err := unix.PidfdOpen(gone.Process.Pid, 0)
	require.NoError(t, err)
	peer := process{pid: stranger.Process.Pid, fd: fd} // as if the pid had been used again
	defer peer.close()
	require.True(t, peer.lives(sockets[0]))
	require.NoError(t, peer.kill())
	require.ErrorContains(t, gone.Wait(), "killed")
	require.False(t, peer.lives(sockets[0]))
	require.ErrorIs(t, peer.kill(), unix.ESRCH)
	require.NoError(t, stranger.Process.Signal(unix.SIGTERM))
	require.ErrorContains(t, stranger.Wait(), "terminated")
}
