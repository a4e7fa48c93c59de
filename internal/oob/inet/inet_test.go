package inet

import (
	"net/netip"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/volley/volley/btl"
)

func addresses(texts ...string) (all []netip.AddrPort) {
	for _, text := range texts {
		all = append(all, netip.AddrPortFrom(netip.MustParseAddr(text), 1))
	}
	return all
}

func FuzzRecord(f *testing.F) {
	f.Add(Record{Rails: 2, Addresses: addresses("127.0.0.1", "fd00::1")}.Encode())
	f.Add(Record{Rails: 1, Addresses: addresses("fe80::1")}.Encode())
	f.Fuzz(func(t *testing.T, input []byte) {
		if r, err := ParseRecord(input); err == nil {
			require.Equal(t, input, r.Encode())
			require.LessOrEqual(t, len(input), btl.MaxRecord)
			for _, a := range r.Addresses {
				require.False(t, a.Addr().Is6() && a.Addr().IsLinkLocalUnicast())
			}
		}
	})
}

func TestRanking(t *testing.T) {
	own := []localAddress{{"eth0", netip.MustParsePrefix("10.0.0.1/24")}, {"docker0", netip.MustParsePrefix("172.17.0.1/16")}}
	published := addresses("169.254.1.1", "fd00::2", "172.17.0.1", "10.0.0.2", "127.0.0.1")
	require.Equal(t, addresses("10.0.0.2", "fd00::2", "169.254.1.1"), rank(published, own, false))
	require.Equal(t, addresses("127.0.0.1", "172.17.0.1", "10.0.0.2", "fd00::2", "169.254.1.1"), rank(published, own, true))
}
