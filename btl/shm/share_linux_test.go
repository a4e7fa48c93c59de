package shm

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

func TestClaims(t *testing.T) {
	c := newClaims(serialMask+8, 3).takeFront().takeBack()
	assert.Equal(t, uint32(7), c.serial())
	assert.Equal(t, [2]int{1, 2}, [2]int{c.front(), c.back()})
	assert.True(t, c.busy())

	written, returned := claims(uint64(c)+chunkWritten), claims(uint64(c)+chunkReturned)
	assert.False(t, written.busy() || returned.busy())
	assert.Equal(t, [2]int{2, 3}, [2]int{written.back(), returned.back()})
	assert.False(t, written.takeFront().free())

	assert.True(t, c.closed().busy(), "closing cannot stop a write that has begun")
	assert.False(t, claims(uint64(c.closed())+chunkReturned).free())
}

func TestChunksCoverAnyLength(t *testing.T) {
	for _, length := range []int{1, pageSize, pageSize + 1, 64 << 10, 1<<20 + 1, 5 << 30, 1 << 47} {
		chunk := chunkFor(length)
		assert.Less(t, chunksOf(length, chunk), maxChunks)
		assert.True(t, chunk <= maxChunk || length > 128<<30)
		o := offer{length: length, chunk: chunk}
		_, err := parseOffer(o.append(nil))
		assert.NoError(t, err)
	}
}

func TestAPeersMemoryIsCheckedBeforeItIsMapped(t *testing.T) {
	unsealed, err := unix.MemfdCreate("test", unix.MFD_CLOEXEC)
	require.NoError(t, err)
	defer unix.Close(unsealed)
	require.NoError(t, unix.Ftruncate(unsealed, controlSize+2<<16))
	_, err = openSegment(unsealed)
	require.ErrorContains(t, err, "not sealed")

	memory, odd, err := create(controlSize + 6<<10)
	require.NoError(t, err)
	defer unix.Close(odd)
	defer unix.Munmap(memory)
	_, err = openSegment(odd)
	require.ErrorContains(t, err, "wrong size")
	_, err = openDoorbell(odd)
	require.ErrorContains(t, err, "wrong size")
}

func FuzzOffer(f *testing.F) {
	f.Add((&offer{1, location{2, 6}, 3, 4, 5}).append(nil))
	f.Fuzz(func(t *testing.T, record []byte) {
		if o, err := parseOffer(record); err == nil {
			assert.Equal(t, record, o.append(nil))
			assert.Positive(t, min(o.length, maxChunks*o.chunk))
		}
	})
}
