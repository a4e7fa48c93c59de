package rma_test

import (
	"bytes"
	"cmp"
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/volley/volley"
	"github.com/volley/volley/internal/testing/testenv"
)

// The targets make no call while they are read and written.
func TestContents(t *testing.T) {
	onSetups(t, func(t *testing.T, s setup) {
		j := s.start(t, 3)
		for _, alloc := range []bool{false, true} {
			windows := j.windows(long + 16)
			out, in := j.buffer(0, long, alloc), j.buffer(0, long+1, alloc)
			for target, w := range windows {
				model := make([]byte, long+16)
				// The long one goes before there is a key, and again after.
				for i, size := range []int{long, 0, 1, 8, 220, 221, 8 << 10, 9000, 33_000, 70_000, long} {
					offset := i % 7
					copy(out, testenv.Noise(i+target, size))
					copy(model[offset:], out[:size])
					status, err := windows[0].Put(target, offset, out[:size]).Wait(j.ctx)
					require.NoError(t, err)
					assert.Equal(t, volley.Status{Source: target, Len: size}, status)
					clear(out[:size])
					require.NoError(t, same(model[:size+16], w.Local()[:size+16], "Put of %d to rank %d", size, target))

					in[size] = 0xaa
					require.NoError(t, j.wait(windows[0].Get(target, offset+1, in[:size])))
					require.NoError(t, same(model[offset+1:][:size], in[:size], "Get of %d from rank %d", size, target))
					assert.EqualValues(t, 0xaa, in[size])
				}
			}
			j.each(func(rank int) error { return windows[rank].Free(j.ctx) })
		}
	})
}

func TestManyAccessesAtOnce(t *testing.T) {
	onSetups(t, func(t *testing.T, s setup) {
		const ranks, share = 3, 200_000
		j := s.start(t, ranks)
		windows := j.windows(ranks * share)
		j.each(func(rank int) error {
			var got [ranks][share]byte
			for _, get := range []bool{false, true} {
				var requests []volley.Request
				for start, size := 0, 1; start < share; start, size = start+size, size*5/4+1 {
					end := min(start+size, share)
					for target := range ranks {
						if get {
							requests = append(requests, windows[rank].Get(target, rank*share+start, got[target][start:end]))
						} else {
							requests = append(requests, windows[rank].Put(target, rank*share+start, testenv.Noise(rank, share)[start:end]))
						}
					}
				}
				if err := volley.WaitAll(j.ctx, requests); err != nil {
					return err
				}
			}
			return same(bytes.Repeat(testenv.Noise(rank, share), ranks), slices.Concat(got[0][:], got[1][:], got[2][:]), "read back")
		})
	})
}

func TestAPutNeedsNoFurtherCall(t *testing.T) {
	onSetups(t, func(t *testing.T, s setup) {
		j := s.start(t, 3)
		windows := j.windows(long)
		for seed := range 2 {
			windows[0].Put(2, 0, testenv.Noise(seed, long))
			eventually(t, "the data arrives", func() bool { return bytes.Equal(testenv.Noise(seed, long), windows[2].Local()) })
		}
	})
}

func TestACopyWithinOnesOwnMemoryMayOverlap(t *testing.T) {
	j := setups[0].start(t, 1)
	w := j.windows(3 << 20)[0]
	const size = 3<<20 - 5
	for _, access := range []func(int, int, []byte) volley.Request{w.Put, w.Get} {
		for _, offset := range []int{0, 5} {
			copy(w.Local(), testenv.Noise(0, 3<<20))
			require.NoError(t, j.wait(access(0, offset, w.Local()[5-offset:][:size])))
			assert.True(t, bytes.Equal(w.Local()[5:], testenv.Noise(0, size)) || bytes.Equal(w.Local()[:size], testenv.Noise(0, 3<<20)[5:]))
		}
	}
}

func TestBadAccesses(t *testing.T) {
	onSetups(t, func(t *testing.T, s setup) {
		j := s.start(t, 3)
		sizes := []int{64, 20, 0}
		windows := j.windowsOn(j.world, func(rank int) int { return sizes[rank] })
		w, buf := windows[0], []byte("12345678")
		for range 2 { // before there is a key, and after
			for _, bad := range [][2]int{{1, 13}, {1, 16}, {1, -8}, {1, math.MaxInt - 7}, {1, math.MinInt}, {2, 0}, {0, 64}, {3, 0}, {-1, 0}, {volley.AnySource, 0}} {
				rank, offset := bad[0], bad[1]
				assert.ErrorIs(t, j.wait(w.Put(rank, offset, buf)), volley.ErrInvalid, bad)
				assert.ErrorIs(t, j.wait(w.Get(rank, offset, buf)), volley.ErrInvalid, bad)
				_, err := w.FetchAdd(j.ctx, rank, offset, 1)
				assert.ErrorIs(t, err, volley.ErrInvalid, bad)
			}
			_, err := w.CompareSwap(j.ctx, 1, 4, 0, 1)
			assert.ErrorContains(t, err, "offset 4 is not a multiple of 8")
			assert.ErrorContains(t, j.wait(w.Put(1, 13, buf)), "8 bytes at offset 13 are outside its window of 20")
			assert.NoError(t, cmp.Or(j.wait(w.Get(1, 12, make([]byte, 8))), j.wait(w.Put(2, 0, nil)), j.wait(w.Put(volley.ProcNull, 99, buf))))
		}
		assert.Equal(t, "12345678", string(buf))
		for rank, w := range windows {
			assert.Equal(t, make([]byte, sizes[rank]), w.Local())
		}

		j.each(func(rank int) error { return windows[rank].Free(j.ctx) })
		assert.Nil(t, w.Local())
		assert.ErrorIs(t, w.Free(j.ctx), volley.ErrClosed)
		for rank := range 2 {
			assert.ErrorIs(t, j.wait(w.Put(rank, 0, buf)), volley.ErrClosed)
			_, err := w.FetchAdd(j.ctx, rank, 0, 1)
			assert.ErrorIs(t, err, volley.ErrClosed)
		}
	})
}

func TestFreeWaitsForAccesses(t *testing.T) {
	onSetups(t, func(t *testing.T, s setup) {
		j := s.start(t, 3)
		windows := j.windows(long)
		copy(windows[2].Local(), testenv.Noise(1, long))
		got := make([]byte, long)
		get := windows[0].Get(2, 0, got)
		j.each(func(rank int) error { return windows[rank].Free(j.ctx) })
		_, err := get.Wait(ended)
		require.NoError(t, cmp.Or(err, same(testenv.Noise(1, long), got, "Get")))
	})
}

func TestAWindowOutlivesItsCommunicator(t *testing.T) {
	j := setups[0].start(t, 3)
	comms := make([]*volley.Comm, 3)
	j.each(func(rank int) (err error) {
		comms[rank], err = j.world(rank).Split(j.ctx, 0, -rank)
		return err
	})
	windows := j.windowsOn(func(rank int) *volley.Comm { return comms[rank] }, func(int) int { return 1 })
	j.each(func(rank int) error { return comms[rank].Free() })
	require.NoError(t, j.wait(windows[0].Put(0, 0, []byte{7})))
	assert.Equal(t, []byte{7}, windows[2].Local(), "ranks are the communicator's")
	j.each(func(rank int) error { return windows[rank].Free(j.ctx) })
}

func TestAReceiveKeepsAFreedWindowsMemory(t *testing.T) {
	j := setups[0].start(t, 2)
	windows := j.windows(long)
	recv := j.world(0).Irecv(1, 0, windows[0].Local())
	j.each(func(rank int) error { return windows[rank].Free(j.ctx) })
	require.NoError(t, j.world(1).Send(j.ctx, 0, 0, testenv.Noise(0, long)))
	assert.NoError(t, j.wait(recv))
}

func TestAccessesDoNotAllocate(t *testing.T) {
	onSetups(t, func(t *testing.T, s setup) {
		j := s.start(t, 2)
		w, buf := j.windows(64)[0], make([]byte, 8)
		var failure error
		access := func() {
			_, addErr := w.FetchAdd(j.ctx, 1, 8, 1)
			_, swapErr := w.CompareSwap(j.ctx, 1, 8, 1, 2)
			failure = cmp.Or(failure, addErr, swapErr, j.wait(w.Put(1, 0, buf)), j.wait(w.Get(1, 0, buf)))
		}
		access()
		assert.Zero(t, testing.AllocsPerRun(scale(100), access))
		assert.NoError(t, failure)
	})
}
