package p2p_test

import (
	"fmt"
	"runtime"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/volley/volley"
	"github.com/volley/volley/internal/sys/race"
	"github.com/volley/volley/internal/testing/testenv"
)

func TestSendsAdvanceWithoutCalls(t *testing.T) {
	onPairs(t, func(t *testing.T, a, b end) {
		for _, sizes := range [][]int{{8, 8 << 20}, slices.Repeat([]int{8}, 100), slices.Repeat([]int{3000}, 300), {8}} {
			for n, size := range sizes {
				a.isend(0, n, size)
			}
			require.NoError(t, b.recvAll(0, sizes))
		}
	})
}

func TestReceivesAdvanceWithoutCalls(t *testing.T) {
	onPairs(t, func(t *testing.T, a, b end) {
		for _, size := range []int{8, 8 << 20} {
			buf := make([]byte, size)
			r := b.Irecv(volley.AnySource, 0, buf)
			require.NoError(t, a.Ssend(a.ctx, a.peer, 0, payload(0, size)))
			b.checkReceived(buf, b.wait(r), 0, 0, size)
		}
	})
}

func TestBacklogDelaysNoOtherPeer(t *testing.T) {
	onJobs(t, 3, func(t *testing.T, j *job) {
		const size = 1000
		sizes := slices.Repeat([]int{size}, j.setup.budget()/size+10)
		var backlog []volley.Request
		for n := range sizes {
			backlog = append(backlog, j.end(0, 1).isend(0, n, size))
		}
		for _, other := range []int{0, 1} {
			a, b := j.ends(2, other)
			pingPong(a, b, bothSizes)
		}
		j.stillPending(backlog[len(backlog)-1])
		require.NoError(t, j.end(1, 0).recvAll(0, sizes))
		require.NoError(t, volley.WaitAll(j.ctx, backlog))
	})
}

func (e end) ping(tag, n, size int) error {
	if err := e.send(2*tag, n, size); err != nil {
		return err
	}
	return e.recv(2*tag+1, n, size)
}

func (e end) pong(tag, n, size int) error {
	if err := e.recv(2*tag, n, size); err != nil {
		return err
	}
	return e.send(2*tag+1, n, size)
}

func pingPong(a, b end, sizes []int) {
	a.t.Helper()
	a.together(2, func(i int) (err error) {
		for n := 0; n < len(sizes) && err == nil; n++ {
			err = []func(int, int, int) error{a.ping, b.pong}[i](100, n, sizes[n])
		}
		return err
	})
}

// Each pair of goroutines keeps competing until the slowest has made its round trips.
func everyGoroutineAdvances(a, b end, pairs, trips int) {
	var behind atomic.Int32
	behind.Store(int32(pairs))
	a.together(2*pairs, func(i int) error {
		tag, buf := i/2, make([]byte, 8)
		for n := 1; i%2 == 0; n++ {
			if err := a.ping(tag, n, len(buf)); err != nil {
				return err
			}
			if n == trips {
				behind.Add(-1)
			}
			if behind.Load() == 0 {
				return a.send(2*tag, 0, 0)
			}
		}
		for {
			status, err := b.Recv(b.ctx, b.peer, 2*tag, buf)
			if err != nil || status.Len == 0 {
				return err
			}
			if err := b.Send(b.ctx, b.peer, 2*tag+1, buf); err != nil {
				return err
			}
		}
	})
}

func TestEveryGoroutineAdvances(t *testing.T) {
	onPairs(t, func(_ *testing.T, a, b end) {
		for _, pairs := range []int{1, 2, 8, 64} {
			everyGoroutineAdvances(a, b, pairs, scaled(2560/pairs))
		}
	})
}

func TestOneProcessor(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	spinning := []setup{
		{name: "shm-spin", transport: "shm", params: "wait=spin"},
		{name: "tcp-spin", transport: "tcp", params: "wait=spin"},
	}
	inTurn(t, append(spinning, setups...), func(t *testing.T, s setup) {
		a, b := s.pair(t)
		pingPong(a, b, slices.Repeat([]int{8, 8, 8, large}, scaled(50)))
		everyGoroutineAdvances(a, b, 8, scaled(50))

		// A loop of Test never yields, and yet the sender gets its turn.
		r := b.Irecv(b.peer, 1000, nil)
		go a.isend(1000, 0, 0)
		for done := false; !done; {
			var err error
			_, done, err = r.Test()
			require.NoError(t, err)
		}
	})
}

// More messages are outstanding than 16 bits can count, and bulk data overtakes or lags.
func TestOrderOverUnequalLinks(t *testing.T) {
	t.Parallel()
	count := 200_000
	if race.Enabled || testing.Short() || !testenv.Long() {
		count = 70_000
	}
	sizes := make([]int, count)
	for n := range sizes {
		sizes[n] = 8
		if n%500 == 499 {
			sizes[n] = 70_000
		}
	}
	for _, delays := range [][]time.Duration{{0, time.Millisecond}, {time.Millisecond, 0}} {
		t.Run(fmt.Sprint(delays), func(t *testing.T) {
			t.Parallel()
			links := newMockNetwork(delays...)
			a, b := setup{transport: "mock"}.start(t, 2, links.option()).ends(0, 1)
			sends, receives, bufs := make([]volley.Request, count), make([]volley.Request, count), make([][]byte, count)
			for n, size := range sizes {
				sends[n] = a.isend(n%3, n, size)
			}
			for n, size := range sizes {
				bufs[n] = make([]byte, size)
				receives[n] = b.Irecv(0, volley.AnyTag, bufs[n])
			}
			for n, r := range receives {
				b.checkReceived(bufs[n], b.wait(r), n%3, n, sizes[n])
			}
			require.NoError(t, volley.WaitAll(a.ctx, sends))
			for i := range links.carried {
				require.Greater(t, links.carried[i].Load(), int64(1<<20), "link %d carries its share", i)
			}
		})
	}
}

func TestCloseWaitsForTheSlowerLink(t *testing.T) {
	t.Parallel()
	a, b := setup{transport: "mock"}.start(t, 2, newMockNetwork(0, 20*time.Millisecond).option()).ends(0, 1)
	buf := make([]byte, large)
	r := b.Irecv(0, 0, buf)
	require.NoError(t, a.send(0, 0, large))
	require.NoError(t, a.process.Close())
	b.checkReceived(buf, b.wait(r), 0, 0, large)
}
