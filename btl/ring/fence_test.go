package ring

import (
	"sync/atomic"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/volley/volley/internal/testing/testenv"
)

// mappedPair returns a ring outside Go's heap, where the race detector's atomics behave differently.
func mappedPair(t *testing.T, size int) (*Writer, *Reader) {
	data, err := unix.Mmap(-1, 0, size+wordSize, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED|unix.MAP_ANON)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, unix.Munmap(data)) })
	clear(data) // a page fault would be a fence
	tail := (*atomic.Uint64)(unsafe.Pointer(&data[size]))
	w, r := NewWriter(data[:size], tail, 0), NewReader(data[:size], tail, 0)
	return &w, &r
}

// requireFence has two sides take steps at once. A step stores, and returns how many of the other side's
// steps it can then see. With a fence in between, no two steps both miss each other.
func requireFence(t *testing.T, steps int, step func(side int) (seen int)) {
	seen := [2][]int{make([]int, steps), make([]int, steps)}
	testenv.Together(2, func(side int) error {
		for i := range steps {
			seen[side][i] = step(side)
		}
		return nil
	})
	for i, missed := range seen[0] {
		if missed < steps && seen[1][missed] <= i {
			require.Failf(t, "no fence", "steps %d and %d missed each other", i, missed)
		}
	}
}

func TestWriteEndsWithAFence(t *testing.T) {
	const steps = 1 << 17
	var (
		out [2]*Writer
		in  [2]*Reader
	)
	for side := range 2 {
		out[side], in[1-side] = mappedPair(t, 2*steps*lineSize)
	}
	requireFence(t, steps, func(side int) int {
		out[side].Write(Frame, nil, nil)
		for in[side].Ready() {
			in[side].position += lineSize
		}
		return int(in[side].position / lineSize)
	})
}

func TestReturningRoomEndsWithAFence(t *testing.T) {
	var in [2]*Reader
	for side := range 2 {
		_, in[side] = mappedPair(t, MinSize)
	}
	requireFence(t, 1<<18, func(side int) int {
		in[side].next += MinSize
		in[side].Release()
		return int(in[1-side].tail.Load() / MinSize)
	})
}
