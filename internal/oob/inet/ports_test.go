package inet

import (
	"fmt"
	"net/netip"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestARangeOfPortsIsUsedUp(t *testing.T) {
	ip := netip.MustParseAddr("127.0.0.1")
	taken, err := ListenTCP("127.0.0.1:0")
	require.NoError(t, err)
	port := addressOf(taken.Addr()).Port()
	err = portRange{port, port}.listen(ip, func(at netip.AddrPort) error {
		_, err := ListenTCP(at.String())
		return err
	})
	require.ErrorContains(t, err, "no port of tcp_ports")
	require.NoError(t, taken.Close())
}

func FuzzPorts(f *testing.F) {
	for _, text := range []string{"7400-7499", " 1 - 65535", "7", "0", "9-1", "-", "1-65536"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if r, err := parsePorts(text); err == nil && text != "" {
			require.NotZero(t, r.first)
			again, err := parsePorts(fmt.Sprint(r.first, "-", r.last))
			require.NoError(t, err)
			require.Equal(t, r, again)
		}
	})
}
