package bench

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestPatternFindsAnyWrongByte(t *testing.T) {
	for size := range 40 {
		p, buf, spoilt := patternOf(1, size, 7), make([]byte, size), make([]byte, size)
		p.fill(buf)
		p.fillInverted(spoilt)
		require.Equal(t, -1, p.mismatch(buf))
		for offset, right := range buf {
			for _, wrong := range []byte{right ^ 1, right ^ 0x80, spoilt[offset]} {
				buf[offset] = wrong
				require.Equal(t, offset, p.mismatch(buf), "size %d", size)
			}
			buf[offset] = right
		}
	}
}

func TestPatternTellsMessagesApart(t *testing.T) {
	one := make([]byte, 1)
	patternOf(0, 1, 300).fill(one)
	for back := 1; back <= 255; back++ {
		require.Zero(t, patternOf(0, 1, 300-back).mismatch(one), "%d messages back", back)
	}
	require.Zero(t, patternOf(1, 1, 300).mismatch(one), "another sender")

	p, buf := patternOf(0, 64<<10, 0), make([]byte, 64<<10)
	p.fill(buf)
	copy(buf[32<<10:], buf)
	require.GreaterOrEqual(t, p.mismatch(buf), 32<<10, "a fragment in the wrong place")
}
