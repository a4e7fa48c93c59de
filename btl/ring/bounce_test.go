package ring

import (
	"math"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func newBouncePair() [2]BounceBuffers {
	memory := make([]byte, 2*BounceSize)
	return [2]BounceBuffers{NewBounceBuffers(memory, true), NewBounceBuffers(memory, false)}
}

func TestABounceBufferHasOneHolder(t *testing.T) {
	type message struct{ offset, number int }
	pair, random := newBouncePair(), rand.New(rand.NewPCG(1, 2))
	var coming [2][]message
	for number := range 10_000 {
		me := random.IntN(2)
		if len(coming[me]) > 0 && random.IntN(2) == 0 {
			l := coming[me][0]
			require.Equal(t, []byte{byte(l.number)}, pair[me].Part(l.offset+BounceSize-1, 1))
			pair[me].Keep(l.offset + BounceSize - 1)
			coming[me] = coming[me][1:]
		} else if buf, offset, ok := pair[me].Give(BounceSize); ok {
			buf[BounceSize-1] = byte(number)
			coming[1-me] = append(coming[1-me], message{offset, number})
		}
		require.Equal(t, 2, pair[0].count+pair[1].count+len(coming[0])+len(coming[1]))
	}
}

func TestAReplyGoesInTheBounceBufferOfItsRequest(t *testing.T) {
	pair := newBouncePair()
	_, request, _ := pair[0].Give(1)
	pair[1].Keep(request)
	_, reply, ok := pair[1].Give(1)
	assert.True(t, ok)
	assert.Equal(t, request, reply)
}

func TestWhatNoBounceBufferHolds(t *testing.T) {
	pair, none := newBouncePair(), NewBounceBuffers(nil, true)
	_, _, ok := pair[0].Give(BounceSize + 1)
	assert.False(t, ok)
	_, _, ok = none.Give(1)
	assert.False(t, ok)
	assert.Nil(t, none.Part(0, 0))

	for _, part := range [][2]int{{-1, 1}, {0, -1}, {1, BounceSize}, {0, math.MaxInt}, {BounceSize, 1}, {2 * BounceSize, 0}, {math.MaxInt, 1}} {
		assert.Nil(t, pair[1].Part(part[0], part[1]), part)
	}
	require.Len(t, pair[1].Part(0, BounceSize), BounceSize)
	pair[1].Keep(0)
	assert.Nil(t, pair[1].Part(0, 1), "it holds both")
}
