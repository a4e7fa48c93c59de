package rma_test

import (
	"cmp"
	"math"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/volley/volley"
	"github.com/volley/volley/internal/testing/testenv"
)

func TestATargetThatHasGone(t *testing.T) {
	onSetups(t, func(t *testing.T, s setup) {
		for want, leave := range map[error]func(*job){
			volley.ErrProcFailed: func(j *job) { j.exchange.Kill(1) },
			volley.ErrPeerClosed: func(j *job) { assert.NoError(t, j.processes[1].Close()) },
		} {
			j := s.start(t, 3)
			windows := j.windows(8)
			w, word := windows[0], []byte("12345678")
			require.NoError(t, j.wait(w.Put(1, 0, word)))
			leave(j)

			err := j.wait(w.Put(1, 0, word))
			require.ErrorIs(t, err, want)
			assert.ErrorContains(t, err, "put (rank 1")
			assert.ErrorIs(t, j.wait(w.Get(1, 0, make([]byte, 8))), want)
			_, err = w.FetchAdd(j.ctx, 1, 0, 1)
			assert.ErrorIs(t, err, want)
			assert.NoError(t, j.wait(w.Put(2, 0, word)))

			assert.Equal(t, word, windows[1].Local(), "its memory outlives it")
			assert.ErrorIs(t, j.wait(windows[1].Put(1, 0, word)), volley.ErrClosed)
			for rank, err := range j.errors(func(rank int) error { return windows[rank].Free(j.ctx) }) {
				assert.Error(t, err, rank)
			}
			assert.NoError(t, j.ctx.Err(), "nobody waited")
		}
	})
}

// Over RDMA, a key that ended too soon would break the link.
func TestATargetThatFreesInMidAccess(t *testing.T) {
	onSetups(t, func(t *testing.T, s setup) {
		j := s.start(t, 3)
		windows := j.windows(100_000)
		for _, w := range windows[:2] {
			require.NoError(t, j.wait(w.Put(2, 0, []byte{1})))
		}
		errs := j.errors(func(rank int) error {
			w, buf := windows[rank], make([]byte, 90_000)
			if rank == 2 {
				return w.Free(ended)
			}
			return j.until(func() error {
				put, get := w.Put(2, 8, testenv.Noise(rank, len(buf))), w.Get(2, 8, buf)
				_, err := w.FetchAdd(j.ctx, 2, 0, 1)
				return cmp.Or(j.wait(put), j.wait(get), err)
			})
		})
		assert.ErrorIs(t, errs[2], ended.Err())
		for rank, err := range errs[:2] {
			assert.ErrorIs(t, err, volley.ErrAbandoned)
			assert.ErrorIs(t, j.wait(windows[rank].Put(2, 0, testenv.Noise(0, 100_000))), volley.ErrAbandoned)
			assert.ErrorIs(t, windows[rank].Free(j.ctx), volley.ErrAbandoned)
		}
		j.each(func(rank int) error { return j.world(rank).Barrier(j.ctx) })
	})
}

func TestAMemberThatCannotHaveItsMemory(t *testing.T) {
	j := setups[0].start(t, 3)
	for size, want := range map[int]error{-1: volley.ErrInvalid, math.MaxInt: syscall.ENOMEM} {
		errs := j.errors(func(rank int) error {
			_, err := j.world(rank).NewWindow(j.ctx, []int{8, size, 8}[rank])
			return err
		})
		assert.ErrorIs(t, errs[1], want)
		for _, err := range []error{errs[0], errs[2]} {
			assert.ErrorIs(t, err, volley.ErrAbandoned)
			assert.ErrorContains(t, err, "new_window (rank 1")
		}
	}
	j.windows(8)
}

func TestNewWindowLeavesNobodyWaiting(t *testing.T) {
	for want, leave := range map[error]func(*job){
		volley.ErrProcFailed: func(j *job) { j.exchange.Kill(1) },
		volley.ErrAbandoned: func(j *job) {
			_, err := j.world(1).NewWindow(ended, 8)
			assert.ErrorIs(t, err, ended.Err())
		},
	} {
		j := setups[0].start(t, 3)
		j.each(func(rank int) error {
			if rank == 1 {
				leave(j)
				return nil
			}
			_, err := j.world(rank).NewWindow(j.ctx, 8)
			assert.ErrorIs(t, err, want)
			return nil
		})
	}
}

func TestRevokeEndsAccessesAndFree(t *testing.T) {
	onSetups(t, func(t *testing.T, s setup) {
		j := s.start(t, 3)
		windows := j.windows(8)
		errs := j.errors(func(rank int) error {
			switch rank {
			case 0:
				return j.until(func() error {
					_, err := windows[0].FetchAdd(j.ctx, 2, 0, 1)
					return err
				})
			case 1:
				return windows[1].Free(j.ctx)
			}
			j.world(2).Revoke()
			return j.wait(windows[2].Get(2, 0, make([]byte, 1)))
		})
		for rank, err := range errs {
			assert.ErrorIs(t, err, volley.ErrRevoked, rank)
		}
		assert.Len(t, windows[2].Local(), 8)
	})
}

func TestCloseFailsPendingAccesses(t *testing.T) {
	onSetups(t, func(t *testing.T, s setup) {
		j := s.start(t, 3)
		windows := j.windows(long)
		require.NoError(t, j.wait(windows[0].Put(1, 0, []byte{1})))
		var requests []volley.Request
		for target := 1; target < 3; target++ {
			requests = append(requests, windows[0].Get(target, 0, make([]byte, long)), windows[0].Put(target, 0, testenv.Noise(0, long)))
		}
		require.NoError(t, j.processes[0].Close())
		for _, r := range requests {
			if _, err := r.Wait(ended); err != nil {
				assert.ErrorIs(t, err, volley.ErrClosed)
			}
		}
		assert.NoError(t, j.wait(windows[1].Put(2, 0, []byte{1})))
	})
}
