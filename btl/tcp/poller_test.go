package tcp

import (
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/volley/volley/internal/param"
)

// poke sends a frame, and waits until the far end's socket has it.
func poke(t *testing.T, near, far *recorder) {
	require.True(t, near.link.Send(nil, []byte{1}))
	for n := 0; n < 1; {
		n, _ = unix.Poll([]unix.PollFd{{Fd: int32(far.link.fd), Events: unix.POLLIN}}, -1)
	}
}

func TestLinksHeatAndCool(t *testing.T) {
	a, b := startPair(t)
	near, far := a.dial(b)
	for range 2 {
		for range coolAfter + 1 {
			require.Zero(t, b.Poll(false))
		}
		require.Nil(t, far.link.in.memory, "a quiet link has no buffers")
		require.Nil(t, near.link.out.memory)

		poke(t, near, far)
		require.Zero(t, b.Poll(false), "a quiet link waits for a sweep")
		require.Equal(t, 1, b.Poll(true))

		for range 2 * unwatchAfter {
			poke(t, near, far)
			require.Equal(t, 1, b.Poll(false), "a hot link is read on every poll")
		}
		require.True(t, far.link.unwatched)
	}
}

func TestArmFindsInputOnAQuietLink(t *testing.T) {
	a, b := startPair(t)
	near, far := a.dial(b)
	for range coolAfter + 1 {
		b.Poll(false)
	}
	poke(t, near, far)
	require.False(t, b.Arm())
	require.Equal(t, 1, b.Poll(false))
	require.True(t, b.Arm())
}

func TestManyActiveLinksAreAllPolled(t *testing.T) {
	hub := start(t, rankOf(0), param.Values{})
	var pairs [][2]*recorder
	for rank := 1; rank <= 2*len(hub.hot); rank++ {
		near, far := start(t, rankOf(rank), param.Values{}).dial(hub)
		pairs = append(pairs, [2]*recorder{near, far})
	}
	for round := range coolAfter {
		for _, pair := range pairs {
			poke(t, pair[0], pair[1])
			require.Equal(t, 1, hub.Poll(round == 0))
		}
	}
}
