package check

import (
	"encoding/binary"
	"hash/crc32"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestADamagedMessageIsRefused(t *testing.T) {
	sent := message{From: 1, To: 2, Via: nobody, ID: 7, Verb: test, Order: order{Peer: 3}}
	data := sent.encode()
	got, err := decode(data, 4)
	require.NoError(t, err)
	assert.Equal(t, sent, got)
	_, err = decode(data, 3)
	assert.Error(t, err, "its peer is not in the job")
	for i := range data {
		damaged := slices.Clone(data)
		damaged[i] ^= 1
		_, err = decode(damaged, 4)
		assert.Error(t, err, "byte %d", i)
	}
}

func TestTheLongestReplyFits(t *testing.T) {
	text := shorten(strings.Repeat("\x00", 1<<20))
	reply := message{Result: result{End: End{Fallback: text, Fault: &Fault{Error: text}}}}
	assert.Less(t, len(reply.encode()), longestMessage/2)
}

func FuzzDecode(f *testing.F) {
	f.Add([]byte(`{"From":1,"To":0,"Via":-1,"Verb":"test","Order":{"Peer":2}}`))
	f.Add([]byte(`{"Via":4,"Result":{"End":{"fault":{}}}}`))
	f.Add([]byte{})
	f.Fuzz(func(t *testing.T, text []byte) {
		for _, data := range [][]byte{text, binary.LittleEndian.AppendUint32(slices.Clone(text), crc32.ChecksumIEEE(text))} {
			if m, err := decode(data, 4); err == nil {
				assert.Subset(t, []int{0, 1, 2, 3}, []int{m.From, m.To, m.Order.Peer})
				assert.Contains(t, []int{nobody, 0, 1, 2, 3}, m.Via)
				_, err = decode(m.encode(), 4)
				assert.NoError(t, err)
			}
		}
	})
}
