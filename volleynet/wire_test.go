package volleynet

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/volley/volley"
)

func FuzzParseFrame(f *testing.F) {
	for _, sound := range []frame{
		{kindDial, 0, 1, 0}, {kindAccept, 1, maxPort, 0}, {kindRefuse, 7, 0, 0}, {kindEOF, maxPort, 0, 5}, {kindClose, 1, 0, 1 << 31}, {kindDrain, 0, 0, 0},
	} {
		parsed, err := parseFrame(sound.encode())
		require.NoError(f, err)
		require.Equal(f, sound, parsed)
		f.Add(sound.encode())
	}
	for _, unsound := range [][]byte{nil, {1}, frame{kindDial, 0, maxPort + 1, 0}.encode(), frame{kindAccept, 1, 0, 0}.encode(), frame{9, 1, 0, 0}.encode()} {
		_, err := parseFrame(unsound)
		require.ErrorIs(f, err, errProtocol)
		f.Add(unsound)
	}
	f.Fuzz(func(t *testing.T, b []byte) {
		parsed, err := parseFrame(b)
		if err != nil {
			return
		}
		assert.Equal(t, b, parsed.encode())
		for _, p := range []port{parsed.to, parsed.from} {
			assert.True(t, p == 0 || p.dataTag() >= sharedTags && p.creditTag() <= volley.MaxTag)
		}
	})
}
