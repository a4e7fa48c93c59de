package wire

import (
	"bytes"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/volley/volley/btl"
	"github.com/volley/volley/btl/verbs/internal/plan"
)

func TestLabel(t *testing.T) {
	l := NewImmediate(Copied, plan.MaxWindow, 255)
	require.Equal(t, [3]int{int(Copied), plan.MaxWindow, 255}, [3]int{int(l.Kind()), l.Credits(), l.Pieces()})
}

func FuzzPiece(f *testing.F) {
	piece := Piece{Total: 9, Length: 2, Address: 1 << 40, Key: 7}
	piece.Header.Set(make([]byte, btl.MaxHeader))
	f.Add(piece.Append(nil), false)
	f.Add(piece.Append(nil), true)
	f.Add(append(piece.Append(nil), 1, 2), true)
	f.Add((&Piece{Total: btl.MaxStream + 1, Length: 1}).Append(nil), false)
	f.Add((&Piece{Total: 1, Length: 2}).Append(nil), false)
	f.Fuzz(func(t *testing.T, input []byte, copied bool) {
		var p Piece
		if data, err := p.Parse(map[bool]Kind{false: Offered, true: Copied}[copied], input); err == nil {
			require.Equal(t, input, append(p.Append(nil), data...))
			require.True(t, 0 < p.Length && p.Length <= p.Total && p.Total <= btl.MaxStream)
			require.Equal(t, copied, len(data) == p.Length)
		}
	})
}

var somePorts = []plan.Port{
	{Name: "mlx5_0:1", GIDs: []plan.GID{{Raw: [16]byte{0xfe, 0x80, 15: 1}, Protocol: plan.InfiniBand}}, LID: 7, PKey: 0x8001, NeedsGRH: true, MTU: 4096, Bandwidth: 400_000},
	{Name: "down:2", GIDs: []plan.GID{}},
}

func TestSetUpMessages(t *testing.T) {
	end := Endpoint{QP: 1<<24 - 1, PSN: 5, Window: plan.MaxWindow}
	channel := bytes.NewBuffer(slices.Concat(Ports.Encode(EncodePorts(somePorts)), Endpoints.Encode(end.Encode()), Refuse.Encode([]byte("no\x1b[2J")), Goodbye(9)))
	body, err := Ports.Read(channel)
	require.NoError(t, err)
	ports, err := ParsePorts(body)
	require.NoError(t, err)
	require.Equal(t, somePorts, ports)

	body, err = Endpoints.Read(channel)
	require.NoError(t, err)
	got, err := ParseEndpoint(body)
	require.NoError(t, err)
	require.Equal(t, end, got)

	_, err = Ready.Read(channel)
	require.Equal(t, Refusal("no [2J"), err)
	require.EqualValues(t, 9, ParseGoodbye([GoodbyeSize]byte(channel.Bytes())))
}

func FuzzSetUp(f *testing.F) {
	f.Add(EncodePorts(somePorts))
	f.Add(EncodePorts([]plan.Port{{GIDs: []plan.GID{{Protocol: 3}}, MTU: 256}}))
	f.Add(Endpoint{QP: 1, PSN: 2, Window: 3}.Encode())
	f.Add(Ports.Encode([]byte("body")))
	f.Fuzz(func(t *testing.T, input []byte) {
		if ports, err := ParsePorts(input); err == nil {
			require.Equal(t, string(input), string(EncodePorts(ports)))
			for _, path := range plan.Pair(ports, ports) {
				require.True(t, plan.ValidMTU(ports[path.Lower.Port].MTU), path.Lower.GID.String())
			}
		}
		if end, err := ParseEndpoint(input); err == nil {
			require.Equal(t, input, end.Encode())
		}
		r := bytes.NewReader(input)
		if body, err := Ports.Read(r); err == nil {
			require.Equal(t, input[:len(input)-r.Len()], Ports.Encode(body))
		}
	})
}
