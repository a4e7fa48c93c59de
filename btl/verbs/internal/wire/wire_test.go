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
	require.Equal(t, [3]int{int(Copied), plan.MaxWindow, 255}, [3]int{int(l.Kind()), l.Credits(), l.Read()})
}

func FuzzHead(f *testing.F) {
	head := Head{Length: 9, Address: 1 << 40, Key: 7}
	head.Header.Set(make([]byte, btl.MaxHeader))
	f.Add(head.Append(nil), false)
	f.Add(head.Append(nil), true)
	f.Add(append(head.Append(nil), 1, 2), true)
	f.Add((&Head{Length: btl.MaxStream + 1}).Append(nil), false)
	f.Add(append((&Head{Length: 1}).Append(nil), 1, 2), true)
	f.Fuzz(func(t *testing.T, input []byte, copied bool) {
		var h Head
		if data, err := h.Parse(map[bool]Kind{false: Offered, true: Copied}[copied], input); err == nil {
			require.Equal(t, input, append(h.Append(nil), data...))
			require.True(t, 0 < h.Length && len(data) <= h.Length && h.Length <= btl.MaxStream)
			require.Equal(t, copied, len(data) > 0)
		}
	})
}

var somePorts = []plan.Port{
	{Name: "mlx5_0:1", GIDs: []plan.GID{{Raw: [16]byte{0xfe, 0x80, 15: 1}, Protocol: plan.InfiniBand}}, LID: 7, PKey: 0x8001, NeedsGRH: true, Suspect: true, MTU: 4096, Bandwidth: 400_000},
	{Name: "down:2", GIDs: []plan.GID{}},
}

var someHello = Hello{Terms{Home: 1, Standing: OnPort, StandIn: true}, []byte("record"), somePorts}

func TestSetUpMessages(t *testing.T) {
	end := Endpoint{QP: 1<<24 - 1, PSN: 5, Window: plan.MaxWindow, Reads: 16, ProbeAddress: 1 << 40, ProbeKey: 3}
	channel := bytes.NewBuffer(slices.Concat(Greeting.Encode(someHello.Encode()), Endpoints.Encode(end.Encode()), Refuse.Encode([]byte("no\x1b[2J")), Goodbye(9)))
	body, err := Greeting.Read(channel)
	require.NoError(t, err)
	hello, err := ParseHello(body)
	require.NoError(t, err)
	require.Equal(t, someHello, hello)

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
	f.Add(someHello.Encode())
	f.Add((&Hello{Ports: []plan.Port{{GIDs: []plan.GID{{Protocol: 3}}, MTU: 256}}}).Encode())
	f.Add(Endpoint{QP: 1, PSN: 2, Window: 3, Reads: 1}.Encode())
	f.Add(Greeting.Encode([]byte("body")))
	f.Fuzz(func(t *testing.T, input []byte) {
		if hello, err := ParseHello(input); err == nil {
			again, err := ParseHello(hello.Encode())
			require.NoError(t, err)
			require.Equal(t, hello, again)
			for _, path := range plan.Between(hello.Ports, hello.Ports) {
				require.True(t, plan.ValidMTU(hello.Ports[path.Lower.Port].MTU), path.Lower.GID.String())
			}
		}
		if end, err := ParseEndpoint(input); err == nil {
			require.Equal(t, input, end.Encode())
		}
		r := bytes.NewReader(input)
		if body, err := Greeting.Read(r); err == nil {
			require.Equal(t, input[:len(input)-r.Len()], Greeting.Encode(body))
		}
	})
}
