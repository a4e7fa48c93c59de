package wire

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/volley/volley/internal/core"
)

var samples = map[Header]int{
	{Kind: Eager, Tag: core.MaxTag, Context: 1 << 63}:                EnvelopeSize,
	{Kind: Sync, Tag: 1, Context: 2, Send: 3}:                        SyncSize,
	{Kind: Long, Tag: 1, Context: 2, Length: 3}:                      28,
	{Kind: Announce, Tag: 1, Context: 2, Length: MaxLength, Send: 4}: MaxSize,
	{Kind: More}: MoreSize,
	{Kind: Accept, Length: 1, Send: 2, Receive: 3}: 25,
	{Kind: Data, Receive: 1, Offset: 5 << 32}:      DataSize,
	{Kind: Finish, Send: 1}:                        9,
	{Kind: Withdraw, Send: 1}:                      9,
	{Kind: Withdrawn, Send: 1}:                     9,
	{Kind: Revoked, Send: 1}:                       9,
	{Kind: Bounce, Length: 1, Offset: 2}:           17,
	{Kind: Supply, Send: 1}:                        9,
	{Kind: Credit, Length: 1}:                      9,
}

func TestEveryKindRoundTrips(t *testing.T) {
	require.Len(t, samples, int(kinds-Eager))
	for h, size := range samples {
		frame := h.Append(nil)
		assert.Len(t, frame, size)
		got, rest, err := parse(frame)
		require.NoError(t, err)
		assert.Equal(t, h, got)
		assert.Empty(t, rest)
		for short := range frame {
			_, _, err := parse(frame[:short])
			assert.ErrorIs(t, err, errShort)
		}
	}
}

func TestAnyFlippedBitInALengthIsCaught(t *testing.T) {
	h := Header{Kind: Announce, Length: 1 << 20, Send: 1}
	for bit := range 128 {
		frame := h.Append(nil)
		frame[EnvelopeSize+bit/8] ^= 1 << (bit % 8)
		_, _, err := parse(frame)
		assert.ErrorContains(t, err, "damaged length")
	}
}

func FuzzParse(f *testing.F) {
	for h := range samples {
		f.Add(append(h.Append(nil), "payload"...))
		f.Add(h.Append(nil))
		f.Add(h.Append(nil)[:samples[h]-1])
	}
	f.Fuzz(func(t *testing.T, frame []byte) {
		h, rest, err := parse(frame)
		tag, context, eager := ParseEager(frame)
		require.Equal(t, err == nil && h.Kind == Eager, eager)
		var quickSync, wantSync Header
		quickSync.Tag, quickSync.Context, quickSync.Send = ParseSync(frame)
		if err == nil && h.Kind == Sync {
			wantSync = Header{Tag: h.Tag, Context: h.Context, Send: h.Send}
		}
		require.Equal(t, wantSync, quickSync)
		if err != nil {
			return
		}
		assert.Equal(t, frame, append(h.Append(nil), rest...))
		assert.GreaterOrEqual(t, min(h.Length, h.Offset, h.Tag), 0)
		if eager {
			var quick [EnvelopeSize]byte
			PutEager(&quick, tag, context)
			assert.Equal(t, h.Append(nil), quick[:])
		}
	})
}

func parse(frame []byte) (h Header, rest []byte, err error) {
	rest, err = h.Parse(frame)
	return h, rest, err
}
