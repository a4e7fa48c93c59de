package wire

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestFieldsDoNotOverlap(t *testing.T) {
	for bits := 44; bits <= 64; bits++ {
		l := NewLayout(bits)
		senders, channels := l.Short(l.Senders-1, 0), l.Short(0, l.Channels-1)
		require.Equal(t, ^uint64(0)>>(64-bits), l.Piece+senders+channels+Headed+TagMask, "%d bits", bits)
		require.Zero(t, senders&channels)
		sender, channel := l.Split(l.Short(l.Senders-2, 5) | Headed | TagMask)
		require.Equal(t, [2]int{l.Senders - 2, 5}, [2]int{sender, channel})
	}
}

func FuzzParse(f *testing.F) {
	f.Add(append(Header{Kind: Sync, Send: 7, Length: 2}.Append(nil), "hi"...))
	f.Add(append(Header{Kind: Redirect, Length: 4}.Append(nil), "here"...))
	f.Add(Header{Kind: Accept, Send: 7, Length: 1 << 40, Value: 9}.Append(nil))
	f.Add(Header{Kind: Announce, Length: -1}.Append(nil))
	f.Fuzz(func(t *testing.T, b []byte) {
		if h, payload, err := Parse(b); err == nil {
			require.GreaterOrEqual(t, h.Length, 0)
			require.Equal(t, b, append(h.Append(nil), payload...))
		}
	})
}

func FuzzNotice(f *testing.F) {
	f.Add(Seal(Hello{1, 64, 4096, 1 << 30, []byte("here")}.Encode(), 3))
	f.Add([]byte("short"))
	f.Fuzz(func(t *testing.T, b []byte) {
		notice, markers, err := Unseal(b)
		if err != nil {
			return
		}
		require.Equal(t, b, Seal(notice, markers))
		if h, err := ParseHello(notice); err == nil {
			require.Equal(t, notice, h.Encode())
		}
	})
}

func TestACopyHasSomethingToFetch(t *testing.T) {
	_, _, err := Parse(Header{Kind: Copy, Send: 1}.Append(nil))
	require.ErrorContains(t, err, "damaged length")
}
