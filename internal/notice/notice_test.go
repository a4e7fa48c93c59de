package notice

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/volley/volley/internal/core"
)

func FuzzParse(f *testing.F) {
	f.Add(Notice{Kind: 3, Number: 4, Body: []byte("body"), WantsAnswer: true}.encode(5))
	f.Add([]byte("short"))
	f.Fuzz(func(t *testing.T, b []byte) {
		if context, n, err := parse(b); err == nil {
			require.Equal(t, b, n.encode(context))
		}
	})
}

func TestEarlyNoticesWaitAndLateOnesAreAnswered(t *testing.T) {
	var heard, answered []uint64
	b := NewDispatcher(func(_ core.Name, answer []byte) {
		_, n, err := parse(answer)
		assert.EqualValues(t, NoSuchChannel, n.Kind, err)
		answered = append(answered, n.Number)
	})
	ask := func(context, number uint64) {
		require.NoError(t, b.Noticed(core.Name{Rank: 1}, Notice{Kind: FirstKind, Number: number, WantsAnswer: true}.encode(context)))
		b.Flush()
	}
	made, givenUp := b.Expect(7), b.Expect(8)
	ask(7, 1)
	ask(8, 2)
	ask(9, 3)
	assert.Equal(t, []uint64{3}, answered, "waiting for one channel does not hold up the answer about another")

	channel := b.Channel(7, core.Range(core.Name{}, 2))
	channel.Open(func(_ int, n Notice) { heard = append(heard, n.Number) })
	ask(7, 4)
	made()
	givenUp()
	channel.Close()
	ask(7, 5)
	assert.Equal(t, []uint64{1, 4}, heard)
	assert.Equal(t, []uint64{3, 2, 5}, answered)
}
