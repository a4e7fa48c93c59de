package inet

import (
	"context"
	"net/netip"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestWhatANameMeansOnItsOwnHost(t *testing.T) {
	const slow, fast, fast6, login = "10.0.0.1", "10.1.0.1", "fd00::1", "10.0.0.9 40000 10.1.0.1 22"
	for name, c := range map[string]struct{ name, resolves, ssh, want string }{
		"an address":                    {name: fast, resolves: slow, want: fast},
		"a name":                        {name: "n1", resolves: "::ffff:" + fast + "," + fast6, want: fast + "," + fast6},
		"a name that leads to loopback": {name: "n1", resolves: "127.0.1.1", ssh: login, want: fast},
		"a name for every address":      {name: "n1", resolves: slow + "," + fast, ssh: login, want: fast},
		"an alias of ssh":               {name: "n1", ssh: login, want: fast},
		"ssh took another way":          {name: "n1", resolves: slow, ssh: login, want: slow},
		"an address before a NAT":       {name: "192.0.2.1", ssh: login, want: fast},
		"another host's login":          {name: "n1", ssh: "10.1.0.1 40000 10.1.0.2 22"},
		"localhost":                     {name: "localhost", resolves: "127.0.0.1"},
		"no name":                       {ssh: login},
	} {
		n := Naming{c.name, c.ssh, func(context.Context, string, string) ([]netip.Addr, error) { return parseAddresses(c.resolves), nil }}
		assert.ElementsMatch(t, parseAddresses(c.want), n.among(t.Context(), parseAddresses(slow+","+fast+","+fast6)), name)
	}
}

func FuzzNaming(f *testing.F) {
	f.Add("10.0.0.1,,fd00::1", "10.0.0.9 40000 ::ffff:10.1.0.1 22")
	f.Add("n1", "fe80::9%eth0 40000 fe80::1%eth0 22")
	f.Fuzz(func(t *testing.T, name, connection string) {
		own := parseAddresses("10.0.0.1,10.1.0.1")
		require.Subset(t, own, Naming{Name: name, SSHConnection: connection}.among(t.Context(), own))
		require.LessOrEqual(t, len(parseAddresses(name)), strings.Count(name, ",")+1)
	})
}
