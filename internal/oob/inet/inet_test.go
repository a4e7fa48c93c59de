package inet

import (
	"net/netip"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/volley/volley/btl"
)

func at(ip string, p preference) Address {
	return Address{netip.AddrPortFrom(netip.MustParseAddr(ip), 1), p}
}

func addresses(texts ...string) (all []Address) {
	for _, text := range texts {
		all = append(all, at(text, preference{}))
	}
	return all
}

func FuzzRecord(f *testing.F) {
	f.Add(Record{Rails: 2, Addresses: addresses("127.0.0.1", "fd00::1")}.Encode())
	f.Add(Record{Rails: 1, Addresses: addresses("fe80::1")}.Encode())
	f.Add(Record{Rails: 1, Addresses: []Address{at("10.0.0.1", preference{true, 1000})}}.Encode())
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
