package volleynet

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/volley/volley"
)

func FuzzParseFrame(f *testing.F) {
	for _, sound := range []frame{
		{kind: kindDial, from: 1}, {kind: kindAccept, to: 1, from: maxPort}, {kind: kindRefuse, to: 7}, {kind: kindEOF, to: maxPort, chunks: 5},
		{kind: kindClose, to: 1, chunks: 1 << 31}, {kind: kindDrain, ports: []port{1, maxPort}},
	} {
		parsed, err := parseFrame(sound.encode())
		require.NoError(f, err)
		require.Equal(f, sound, parsed)
		f.Add(sound.encode())
	}
	sound := frame{kind: kindDrain, ports: []port{1}}.encode()
	all := [][]byte{nil, {1}, sound[:len(sound)-1]}
	for _, bad := range []frame{
		{kind: kindDial, from: maxPort + 1}, {kind: kindAccept, to: 1}, {kind: 9, to: 1}, {kind: kindEOF, to: 1, ports: []port{1}},
		{kind: kindDrain}, {kind: kindDrain, ports: []port{maxPort + 1}}, {kind: kindDrain, ports: make([]port, maxDrained+1)},
	} {
		all = append(all, bad.encode())
	}
	for _, unsound := range all {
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
		for _, p := range append(parsed.ports, parsed.to, parsed.from) {
			assert.True(t, p == 0 || p.dataTag() >= sharedTags && p.creditTag() <= volley.MaxTag)
		}
	})
}
