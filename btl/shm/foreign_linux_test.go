package shm

import (
	"encoding/binary"
	"encoding/hex"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/volley/volley/btl/ring"
	"github.com/volley/volley/internal/sys"
)

// These bytes must never change, or the services of two releases cannot talk to each other.
func TestServiceProtocolVersion1(t *testing.T) {
	memory, fd, err := newSegment(foreignRingSize)
	require.NoError(t, err)
	defer sys.Close(fd)
	defer sys.Unmap(memory)
	require.Len(t, memory, 4096+2*65536)
	for client, at := range map[bool]struct{ side, ring int }{true: {0, 4096}, false: {1408, 4096 + 65536}} {
		s, in := memory.half(client)
		s.Stopped.Swap(stateShutDown<<8 | stateAborted)
		s.Idle.Swap(3)
		s.tail.Swap(4)
		s.wantRoom.Swap(5)
		s.delivered.Swap(6)
		assert.Equal(t, "0201000003000000", hex.EncodeToString(memory[at.side:][:8]))
		assert.Equal(t, "040000000000000005000000", hex.EncodeToString(memory[at.side+128:][:12]))
		assert.Equal(t, "0600000000000000", hex.EncodeToString(memory[at.side+256:][:8]))
		assert.Same(t, &memory[at.ring], &in[0])

		// The last record has too little room at the end, and so follows a pad.
		out, reader := ring.NewWriter(in, &s.tail, 0), ring.NewReader(in, &s.tail, 0)
		s.tail.Swap(0)
		for _, length := range []int{2, 16376, 16376, 16376, 16376} {
			require.True(t, out.Write(ring.Frame, []byte{0xab}, make([]byte, length-1)))
			if length == 2 {
				assert.Equal(t, "0200000100000080ab00", hex.EncodeToString(in[:10]))
			}
			_, _, err := reader.Peek()
			require.NoError(t, err)
			reader.Release()
		}
		assert.Equal(t, "f83f000101010080ab", hex.EncodeToString(in[64+16384:][:9]))
		assert.Equal(t, "b83f000001030080", hex.EncodeToString(in[64+3*16384:][:8]), "the pad")
		assert.Equal(t, "f83f000100040080ab", hex.EncodeToString(in[:9]), "the second lap")
	}

	i := invitation{[16]byte{0: 1, 15: 2}, [16]byte{0: 3, 15: 4}}
	encoded, err := binary.Append(nil, le, i)
	require.NoError(t, err)
	assert.Equal(t, "0100000000000000000000000000000203000000000000000000000000000004", hex.EncodeToString(encoded))
	assert.Equal(t, "@volley.service.01000000000000000000000000000002", i.address())
}
