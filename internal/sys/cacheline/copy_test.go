package cacheline

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestALongCopyIsExactAtEveryOffset(t *testing.T) {
	const length = 5000
	memory := make([]byte, 4*4096)
	for ahead := -40; ahead < 40; ahead++ {
		for i := range memory {
			memory[i] = byte(i % 251)
		}
		want, start := slices.Clone(memory), 2*4096+ahead
		copy(want[start:], want[:length])
		CopyLong(memory[start:], memory[:length])
		require.True(t, slices.Equal(want, memory), ahead)
	}
}
