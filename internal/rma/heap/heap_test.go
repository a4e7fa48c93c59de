package heap

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/volley/volley/btl"
	"github.com/volley/volley/internal/core"
	"github.com/volley/volley/internal/sys"
)

// A ledger is a transport that counts what it has been told of.
type ledger struct {
	btl.Transport
	sync.Mutex
	files, bytes int
	regions      sys.Index[bool]
	refusal      error
}

func (l *ledger) Share(f *btl.File)   { l.files, l.bytes = l.files+1, l.bytes+len(f.Bytes) }
func (l *ledger) Unshare(f *btl.File) { l.files, l.bytes = l.files-1, l.bytes-len(f.Bytes) }

func (l *ledger) Register(memory []byte, _ btl.Use) (bool, error) {
	if l.refusal == nil {
		l.do(func() { l.regions.Add(memory, true) })
	}
	return l.refusal == nil, l.refusal
}

func (l *ledger) Deregister(memory []byte) { l.do(func() { l.regions.Remove(memory) }) }

func (l *ledger) do(f func()) {
	l.Lock()
	defer l.Unlock()
	f()
}

func newHeap(t *testing.T, others ...btl.Transport) (*Heap, *ledger) {
	l := &ledger{}
	h := New(append([]btl.Transport{l}, others...), l.do)
	t.Cleanup(func() {
		h.Close()
		assert.Zero(t, l.files, "files left")
		assert.Empty(t, slices.Collect(l.regions.All()), "regions left")
	})
	return h, l
}

func unused([]byte) bool { return false }

func TestBlocksAreZeroedAndApart(t *testing.T) {
	h, _ := newHeap(t)
	var users sync.WaitGroup
	for seed := range uint64(3) {
		users.Go(func() {
			random := rand.New(rand.NewPCG(seed, 0))
			var held [40][]byte
			for step := range 1000 + len(held) {
				i := step % len(held)
				if step < 1000 {
					i = random.IntN(len(held))
				}
				mark := []byte{byte(seed)*64 + byte(i) + 1}
				assert.Equal(t, len(held[i]), bytes.Count(held[i], mark))
				assert.NoError(t, h.Free(held[i], unused))
				held[i] = nil
				if step < 1000 {
					size := 1 + random.IntN(1<<random.IntN(20))
					buf, err := h.Alloc(size)
					assert.NoError(t, err)
					assert.Equal(t, [3]int{size, size, size}, [3]int{len(buf), cap(buf), bytes.Count(buf, []byte{0})})
					assert.Zero(t, uintptr(unsafe.Pointer(&buf[0]))%lineSize)
					held[i] = buf
					copy(buf, bytes.Repeat(mark, size))
				}
			}
		})
	}
	users.Wait()
}

func TestManySmallBlocksTakeFewFilesAndGiveThemBack(t *testing.T) {
	h, l := newHeap(t)
	blocks := make([][]byte, 10_000)
	for i := range blocks {
		var err error
		blocks[i], err = h.Alloc(2000)
		require.NoError(t, err)
	}
	assert.Less(t, l.files, 16)
	assert.Less(t, l.bytes, len(blocks)*2048+mostSlab)
	for _, block := range slices.Backward(blocks) {
		require.NoError(t, h.Free(block, unused))
	}
	assert.LessOrEqual(t, l.bytes, mostSpare)
	assert.ErrorIs(t, h.Free(blocks[0], unused), core.ErrInvalid)
}

func TestARefusedRegistrationLeavesNothing(t *testing.T) {
	full := &ledger{refusal: errors.New("full")}
	h, l := newHeap(t, full)
	_, err := h.Alloc(1 << 20)
	assert.ErrorIs(t, err, full.refusal)
	_, err = h.NewWindow(1)
	assert.ErrorIs(t, err, full.refusal)
	assert.Zero(t, l.files)
}
