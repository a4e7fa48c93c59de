package pattern

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestPatternFindsAnyWrongByte(t *testing.T) {
	for size := range 40 {
		p, buf, spoilt := Of(1, size, 7), make([]byte, size), make([]byte, size)
		p.Fill(buf)
		p.FillInverted(spoilt)
		require.Equal(t, -1, p.Mismatch(buf))
		for offset, right := range buf {
			for _, wrong := range []byte{right ^ 1, right ^ 0x80, spoilt[offset]} {
				buf[offset] = wrong
				require.Equal(t, offset, p.Mismatch(buf), "size %d", size)
			}
			buf[offset] = right
		}
	}
}

func TestPatternTellsMessagesApart(t *testing.T) {
	one := make([]byte, 1)
	Of(0, 1, 300).Fill(one)
	for back := 1; back <= 255; back++ {
		require.Zero(t, Of(0, 1, 300-back).Mismatch(one), "%d messages back", back)
	}
	require.Zero(t, Of(1, 1, 300).Mismatch(one), "another sender")

	p, buf := Of(0, 64<<10, 0), make([]byte, 64<<10)
	p.Fill(buf)
	copy(buf[32<<10:], buf)
	require.GreaterOrEqual(t, p.Mismatch(buf), 32<<10, "a fragment in the wrong place")
}
