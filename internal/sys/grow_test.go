package sys

import (
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestGrowRefusesOnlyWhatDoesNotFit(t *testing.T) {
	const size = 2 * touchStep
	for name, c := range map[string]struct {
		buf     []byte
		n       int
		answers []uint64 // of Available
		refused bool
	}{
		"short":                    {[]byte("a"), uncheckedSize / 2, nil, false},
		"within the capacity":      {make([]byte, 1, size+1), size, nil, false},
		"it just fits":             {[]byte("a"), size - 1, []uint64{size, touchStep}, false},
		"it fits without garbage":  {[]byte("a"), size - 1, []uint64{0, size, touchStep}, false},
		"too long":                 {[]byte("a"), size, []uint64{size, size}, true},
		"too long with the old":    {make([]byte, size), 1, []uint64{size, size}, true},
		"longer than any memory":   {nil, 1 << 47, []uint64{size}, true},
		"another takes the memory": {nil, size, []uint64{size, touchStep - 1}, true},
	} {
		t.Run(name, func(t *testing.T) {
			grown, err := grow(c.buf, c.n, func() (left uint64) {
				require.NotEmpty(t, c.answers, "it asks too often")
				left, c.answers = c.answers[0], c.answers[1:]
				return left
			})
			assert.Equal(t, c.buf, grown)
			assert.Empty(t, c.answers)
			if c.refused {
				assert.ErrorIs(t, err, syscall.ENOMEM)
				return
			}
			require.NoError(t, err)
			assert.GreaterOrEqual(t, cap(grown), len(c.buf)+c.n)
		})
	}
}
