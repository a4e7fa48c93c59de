package p2p_test

import (
	"bytes"
	"cmp"
	"runtime"
	"slices"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/volley/volley"
)

// retryTrySend repeats TrySend until it takes the message, and then overwrites the buffer.
func (e end) retryTrySend(tag, n, size int) error {
	buf := bytes.Clone(payload(n, size))
	defer clear(buf)
	for e.ctx.Err() == nil {
		if sent, err := e.TrySend(e.peer, tag, buf); sent || err != nil {
			return err
		}
		runtime.Gosched()
	}
	return e.ctx.Err()
}

func TestTrySendAloneMakesProgress(t *testing.T) {
	onPairs(t, func(_ *testing.T, a, b end) {
		longest := a.setup.budget() / 2
		sizes := slices.Repeat([]int{0, small, min(70_000, longest), 1, longest / 8, 2000}, scaled(30))
		sizes = append(sizes, longest, longest-1, longest)
		a.all(func() error {
			for n, size := range sizes {
				if err := a.retryTrySend(0, n, size); err != nil {
					return err
				}
			}
			return nil
		}, func() error { return b.recvAll(0, sizes) })
	})
}

func TestTrySendRefusesWithoutEffect(t *testing.T) {
	onPairs(t, func(t *testing.T, a, b end) {
		for _, size := range []int{1000, a.setup.budget() / 5} {
			require.NoError(t, a.retryTrySend(0, 0, size))
			taken := 1
			for refusals := 0; refusals < 3; {
				sent, err := a.TrySend(a.peer, 0, payload(taken, size))
				require.NoError(t, err)
				if sent {
					taken, refusals = taken+1, 0
					require.LessOrEqual(t, taken*size, a.setup.budget(), "the receiver holds more than its budget")
				} else {
					refusals++
					flush(a, b)
				}
			}
			require.NoError(t, b.recvAll(0, slices.Repeat([]int{size}, taken)))
			nothingSent(a, b)
		}
	})
}

func TestTrySendNamesItsLimit(t *testing.T) {
	onPairs(t, func(t *testing.T, a, b end) {
		longest := a.setup.budget() / 2
		err := a.retryTrySend(3, 0, longest+1)
		checkOpError(t, err, volley.ErrInvalid, a.peer, 3)
		require.ErrorContains(t, err, strconv.Itoa(longest))
		require.ErrorContains(t, err, "eager_budget")
		nothingSent(a, b)
	})
}

func TestTrySendObeysTheReceiversBudget(t *testing.T) {
	a, b := startWith(t, "eager_budget=4KiB", "eager_budget=1MiB").ends(0, 1)
	require.ErrorIs(t, b.retryTrySend(0, 0, 4000), volley.ErrInvalid)
	require.NoError(t, a.retryTrySend(0, 1, large))
	b.expect(0, 1, large)
}

func TestTrySendThenClose(t *testing.T) {
	onJobs(t, 2, func(t *testing.T, j *job) {
		a, b := j.ends(0, 1)
		sizes := []int{small, j.setup.budget() / 2}
		for n, size := range sizes {
			require.NoError(t, a.retryTrySend(0, n, size))
		}
		require.NoError(t, a.process.Close())
		require.NoError(t, b.recvAll(0, sizes))
		require.ErrorIs(t, b.recv(0, 0, 0), volley.ErrPeerClosed)
	})
}

func TestABurstOfTrySendsOutlivesItsSender(t *testing.T) {
	onJobs(t, 2, func(t *testing.T, j *job) {
		a, b := j.ends(0, 1)
		flush(a, b)
		count := min(100, j.setup.budget()/1024)
		for tag := 0; tag < count; {
			sent, err := a.TrySend(a.peer, tag, nil)
			require.NoError(t, cmp.Or(err, a.ctx.Err()))
			if sent {
				tag++
			}
		}
		require.NoError(t, a.process.Close())
		for tag := range count {
			status, err := b.Recv(b.ctx, b.peer, volley.AnyTag, nil)
			require.NoError(t, err)
			require.Equal(t, tag, status.Tag)
		}
	})
}

func TestTrySendThenCrash(t *testing.T) {
	onJobs(t, 2, func(t *testing.T, j *job) {
		a, b := j.ends(0, 1)
		size := j.setup.budget() / 2
		require.NoError(t, a.retryTrySend(0, 0, size))
		j.kill(0)
		err := b.recv(0, 0, size)
		if err == nil { // it arrived whole
			err = b.recv(0, 1, size)
		}
		require.ErrorIs(t, err, volley.ErrProcFailed)
	})
}
