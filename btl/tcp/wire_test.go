package tcp

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/volley/volley/btl"
	"github.com/volley/volley/internal/sys/fdset"
)

// feed has a link receive input in pieces, and then the end of the connection.
func feed(t *testing.T, input []byte, piece int) *recorder {
	fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM, 0)
	require.NoError(t, err)
	defer unix.Close(fds[1])
	require.NoError(t, unix.SetNonblock(fds[0], true))
	set, err := fdset.New()
	require.NoError(t, err)
	defer func() { require.NoError(t, set.Close()) }()

	p, s := &poller{set: set, links: map[int]*link{}}, &recorder{}
	require.NoError(t, p.add(&link{poller: p, fd: fds[0], sink: s}))
	for part := range slices.Chunk(input, piece) {
		if !s.ended {
			_, err := unix.Write(fds[1], part)
			require.NoError(t, err)
			p.Poll(true)
		}
	}
	_ = unix.Shutdown(fds[1], unix.SHUT_WR) // the link may have closed first
	p.Poll(true)
	require.True(t, s.ended)
	return s
}

// decode is the format, read the naive way.
func decode(input []byte) (items [][]byte, orderly bool) {
	for len(input) >= prefixSize {
		p, err := parsePrefix(input)
		if err != nil || p.kind() == goodbyeKind {
			return items, err == nil
		}
		end := prefixSize + p.headerSize() + p.size()
		if end > len(input) {
			break
		}
		items, input = append(items, input[end-p.size():end]), input[end:]
	}
	return items, false
}

func item(k kind, headerSize, size int) []byte {
	b := newPrefix(k, headerSize, size).append(nil)
	for i := range headerSize + size {
		b = append(b, byte(i%251))
	}
	return b
}

func FuzzFraming(f *testing.F) {
	small := slices.Concat(item(frameKind, 0, 1), item(streamKind, btl.MaxHeader, 9), item(streamKind, 0, 1), item(frameKind, 0, 70))
	for piece := range uint16(8) {
		f.Add(slices.Concat(small, goodbye, small), piece)
	}
	f.Add(small[:len(small)-1], uint16(100))
	f.Fuzz(func(t *testing.T, input []byte, piece uint16) { requireDecoded(t, input, 1+int(piece)%4096) })
}

func requireDecoded(t *testing.T, input []byte, piece int) {
	items, orderly := decode(input)
	s := feed(t, input, piece)
	require.Equal(t, items, s.items)
	require.Equal(t, orderly, s.err == nil)
}

func TestLargeItemsInPieces(t *testing.T) {
	input := slices.Repeat(slices.Concat(item(frameKind, 0, maxFrame), item(streamKind, 3, 20_000), item(frameKind, 0, 40_000)), 3)
	for _, piece := range []int{61, 3000, 4096} {
		requireDecoded(t, append(input, goodbye...), piece)
	}
}

func TestLengthsOutOfBoundsAreCorrupt(t *testing.T) {
	for _, p := range []prefix{
		0,
		newPrefix(burstKind+1, 0, 1),
		newPrefix(burstKind, 0, maxFrame+1),
		newPrefix(frameKind, 0, 0),
		newPrefix(frameKind, 1, 1),
		newPrefix(frameKind, 0, maxFrame+1),
		newPrefix(streamKind, 0, 0),
		newPrefix(streamKind, 0, btl.MaxStream+1),
		newPrefix(streamKind, btl.MaxHeader+1, 1),
		newPrefix(goodbyeKind, 0, 1),
	} {
		s := feed(t, p.append(item(frameKind, 0, 5)), 100)
		require.Len(t, s.items, 1)
		require.ErrorIs(t, s.err, errCorrupt)
	}
}
