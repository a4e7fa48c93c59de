package dpm

import (
	"bytes"
	"net/netip"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/volley/volley/internal/oob/inet"
)

func FuzzAddress(f *testing.F) {
	record := inet.Record{Rails: 1, Addresses: []inet.Address{{AddrPort: netip.MustParseAddrPort("127.0.0.1:7")}}}
	sound := address{id: 3, secret: [32]byte{4}, record: record.Encode()}.encode()
	_, _, err := parseAddress(" " + sound + "\r\n")
	require.NoError(f, err)
	f.Add(sound)
	f.Add(sound[:60])
	f.Fuzz(func(t *testing.T, text string) {
		if a, _, err := parseAddress(text); err == nil {
			again, _, err := parseAddress(a.encode())
			require.NoError(t, err)
			require.Equal(t, a, again)
		}
	})
}

func FuzzMessage(f *testing.F) {
	f.Add([]byte("\x02\x00\x00\x00{}rest"))
	f.Add([]byte("\xff\xff\xff\xff"))
	f.Fuzz(func(t *testing.T, b []byte) {
		if message, err := readMessage(bytes.NewReader(b)); err == nil {
			var again bytes.Buffer
			require.NoError(t, writeMessage(&again, message))
			require.Equal(t, b[:again.Len()], again.Bytes())
		}
	})
}
