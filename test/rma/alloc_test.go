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

func TestMessagesInAllocMemory(t *testing.T) {
	onSetups(t, func(t *testing.T, s setup) {
		j := s.start(t, 2)
		for _, alloc := range [][2]bool{{true, true}, {true, false}, {false, true}} {
			for i, size := range []int{100, 20_000, 64 << 10, long} {
				out, in := j.buffer(0, size+3, alloc[0])[3:], j.buffer(1, size+6, alloc[1])
				for round := range 3 {
					copy(out, testenv.Noise(i+round, size))
					j.each(func(rank int) error {
						if rank == 0 {
							defer clear(out)
							return j.world(0).Send(j.ctx, 1, 0, out)
						}
						_, err := j.world(1).Recv(j.ctx, 0, 0, in[5:])
						return cmp.Or(err, same(testenv.Noise(i+round, size), in[5:5+size], "%d bytes, Alloc %v", size, alloc))
					})
					assert.Zero(t, in[4]|in[5+size], "the bytes around the message")
				}
				send := j.world(0).Isend(1, 0, out)
				_, err := j.world(1).Recv(j.ctx, 0, 0, in[5:size])
				assert.ErrorIs(t, err, volley.ErrTruncated)
				assert.Equal(t, testenv.Noise(i+2, size)[size-5:], in[size:size+5])
				require.NoError(t, j.wait(send))
			}
		}
	})
}

// A new block often has the address of the last, and must not be taken for it.
func TestBlocksComeAndGoBetweenMessages(t *testing.T) {
	onSetups(t, func(t *testing.T, s setup) {
		j := s.start(t, 2)
		j.each(func(rank int) error {
			p := j.processes[rank]
			for round := range scale(100) {
				size := 30_000 + round%2*270_000
				buf, err := p.Alloc(2 * size)
				if err != nil {
					return err
				}
				copy(buf, testenv.Noise(2*round+rank, size))
				_, err = p.World().Sendrecv(j.ctx, 1-rank, 0, buf[:size], 1-rank, 0, buf[size:])
				if err := cmp.Or(err, same(testenv.Noise(2*round+1-rank, size), buf[size:], "round %d", round), p.Free(buf)); err != nil {
					return err
				}
			}
			return nil
		})
	})
}

func TestWhatCannotBeFreed(t *testing.T) {
	j := setups[0].start(t, 2)
	p, w := j.processes[0], j.windows(long)[0]
	buf, err := p.Alloc(long)
	require.NoError(t, err)
	for name, foreign := range map[string][]byte{"Go's": make([]byte, 8), "a window's": w.Local(), "another's": j.alloc(1, 8), "a part": buf[64:]} {
		assert.ErrorIs(t, p.Free(foreign), volley.ErrInvalid, name)
	}

	recv := p.World().Irecv(1, 0, buf[long-1:])
	assert.ErrorContains(t, p.Free(buf), "still uses")
	recv.Cancel()
	require.ErrorIs(t, j.wait(recv), volley.ErrCanceled)

	send := p.World().Isend(1, 0, buf[1:])
	assert.ErrorContains(t, p.Free(buf), "still uses")
	_, err = j.world(1).Recv(j.ctx, 0, 0, make([]byte, long))
	require.NoError(t, cmp.Or(err, j.wait(send)))

	require.NoError(t, p.Free(buf[:0]))
	assert.ErrorIs(t, p.Free(buf), volley.ErrInvalid)
}

func TestAllocLimits(t *testing.T) {
	p := setups[0].start(t, 1).processes[0]
	_, err := p.Alloc(-1)
	assert.ErrorIs(t, err, volley.ErrInvalid)
	for _, size := range []int{1 << 46, math.MaxInt} {
		_, err = p.Alloc(size)
		assert.ErrorIs(t, err, syscall.ENOMEM)
	}
	empty, err := p.Alloc(0)
	assert.NoError(t, cmp.Or(err, p.Free(empty)))
}

func TestAllocMemoryOutlivesClose(t *testing.T) {
	onSetups(t, func(t *testing.T, s setup) {
		j := s.start(t, 1)
		buf := j.alloc(0, 100_000)
		copy(buf, testenv.Noise(0, len(buf)))
		require.NoError(t, j.processes[0].Close())
		assert.NoError(t, same(testenv.Noise(0, len(buf)), buf, "after Close"))
		_, err := j.processes[0].Alloc(1)
		assert.ErrorIs(t, err, volley.ErrClosed)
	})
}
