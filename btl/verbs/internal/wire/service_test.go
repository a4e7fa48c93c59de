package wire

import (
	"bytes"
	"encoding/hex"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/volley/volley/btl/verbs/internal/plan"
	"github.com/volley/volley/internal/oob/inet"
)

var servicePorts = []plan.Port{
	{Name: "down:2", GIDs: []plan.GID{}},
	{Name: "ib:1", LID: 0x0107, PKey: 0x8001, NeedsGRH: true, MTU: 4096, Bandwidth: 400_000, GIDs: []plan.GID{
		{Raw: [16]byte{0xfe, 0x80, 15: 1}, Protocol: plan.InfiniBand},
	}},
	{Name: "eth:1", PKey: 0xffff, Suspect: true, MTU: 1024, Bandwidth: 25_000, GIDs: []plan.GID{
		{Raw: [16]byte{10: 0xff, 0xff, 10, 0, 0, 1}, Protocol: plan.RoCEv2, Index: 3, Subnet: 120},
		{Raw: [16]byte{0xfe, 0x80, 15: 2}, Protocol: plan.RoCEv1, Index: 4, Subnet: 64},
	}},
}

// These bytes and numbers must never change: programs that were built at different times exchange them on a foreign link. If a
// job's link needs another layout, give it its own, and leave this one to version 1 of the service protocol.
func TestServiceProtocolVersion1(t *testing.T) {
	golden := func(step Step, text string, body []byte) []byte {
		t.Helper()
		want, err := hex.DecodeString(strings.Join(strings.Fields(text), ""))
		require.NoError(t, err)
		require.Equal(t, want, step.Encode(body))
		read, err := step.Read(bytes.NewReader(want))
		require.NoError(t, err)
		return read
	}

	ports, err := ParsePorts(golden(Greeting, `47 7200
		06 00 00 00 0000 0000 0000 00000000 646f776e3a32
		04 01 01 00 0701 0180 0010 801a0600 69623a31
			fe800000000000000000000000000001 02 00 00
		05 02 00 01 0000 ffff 0004 a8610000 6574683a31
			00000000000000000000ffff0a000001 01 03 78
			fe800000000000000000000000000002 00 04 40`, AppendPorts(nil, servicePorts)))
	require.NoError(t, err)
	assert.Equal(t, servicePorts, ports)

	choice := Choice{Server: plan.End{Port: 2, GID: ports[2].GIDs[1]}, Client: plan.End{Port: 1, GID: ports[1].GIDs[0]}}
	chosen, err := ParseChoice(golden(Choosing, "54 0400 02 01 01 00", choice.Encode(ports, ports)), ports, ports)
	require.NoError(t, err)
	assert.Equal(t, choice, chosen)

	endpoint := Endpoint{QP: 0x010203, PSN: 0x040506, Window: 10, Reads: 1, ProbeAddress: 0x1112131415161718, ProbeKey: 0x21222324}
	parsed, err := ParseEndpoint(golden(Endpoints, "45 1700 03020100 06050400 0a00 01 1817161514131211 24232221", endpoint.Encode()))
	require.NoError(t, err)
	assert.Equal(t, endpoint, parsed)

	golden(Choosing, "54 0000", nil)
	golden(Connected, "43 0000", nil)
	golden(Probed, "50 0000", nil)
	golden(Probed, "50 0400 6c6f6e67", []byte("long"))
	golden(Ready, "52 0000", nil)
	assert.Equal(t, []byte("X\x02\x00no"), Refuse.Encode([]byte("no")))

	assert.Equal(t, Immediate(0x0005_00_00), NewImmediate(Update, 5, 0))
	assert.Equal(t, Immediate(0x0080_00_01), NewImmediate(Frame, 128, 0))
	assert.Equal(t, []byte{8, 7, 6, 5, 4, 3, 2, 1}, Goodbye(0x0102030405060708))

	for name, c := range map[string]struct{ want, got int }{
		"buffer size": {8256, plan.BufferSize}, "spare receives": {2, plan.SpareReceives}, "largest window": {128, plan.MaxWindow},
		"longest body": {16384, maxBody}, "most ports": {16, inet.MaxRails}, "most GIDs": {32, plan.MaxGIDs},
		"most paths": {3, plan.MostTries}, "least MTU": {256, plan.MinMTU}, "probe memory": {4096, plan.MaxMTU},
	} {
		assert.Equal(t, c.want, c.got, name)
	}
}

func FuzzChoice(f *testing.F) {
	ports := AppendPorts(nil, servicePorts)
	f.Add([]byte{2, 1, 1, 0}, ports)
	f.Add([]byte{0, 0, 1, 0}, ports)
	f.Add([]byte{1, 0, 3, 0}, ports)
	f.Add([]byte{1}, ports[:20])
	f.Fuzz(func(t *testing.T, input, greeting []byte) {
		server, err := ParsePorts(greeting)
		if err != nil {
			return
		}
		c, err := ParseChoice(input, server, servicePorts)
		if err != nil {
			return
		}
		require.True(t, plan.ValidMTU(server[c.Server.Port].MTU))
		require.True(t, slices.Contains(servicePorts[c.Client.Port].GIDs, c.Client.GID))
		again, err := ParseChoice(c.Encode(server, servicePorts), server, servicePorts)
		require.NoError(t, err)
		require.Equal(t, c, again)
	})
}
