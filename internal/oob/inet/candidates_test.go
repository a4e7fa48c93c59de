package inet

import (
	"fmt"
	"net"
	"net/netip"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/volley/volley/btl"
	"github.com/volley/volley/internal/oob"
	"github.com/volley/volley/internal/sys"
)

// ranking returns the tier and the address of each candidate. This host is 1 on two networks, and its default route is on the first.
func ranking(listening, peer []Address, sameStack bool) (words []string) {
	local := []localAddress{
		{"eth0", netip.MustParsePrefix("10.0.0.1/24")}, {"eth1", netip.MustParsePrefix("10.1.0.1/24")}, {"docker0", netip.MustParsePrefix("172.17.0.1/16")},
	}
	v := view{local: local, listening: listening, sameStack: sameStack, source: func(to netip.AddrPort) netip.Addr {
		if netip.MustParsePrefix("10.1.0.0/16").Contains(to.Addr()) {
			return local[1].prefix.Addr()
		}
		return local[0].prefix.Addr()
	}}
	for _, c := range candidatesOf(v.rank(peer)) {
		words = append(words, fmt.Sprint(c.Tier, " ", netip.MustParseAddrPort(c.Address).Addr()))
	}
	return words
}

func TestNearerAddressesComeFirst(t *testing.T) {
	peer := addresses("169.254.1.1", "fd00::2", "172.17.0.1", "10.0.0.2", "127.0.0.1")
	assert.Equal(t, []string{"0 10.0.0.2", "0 fd00::2", "0 169.254.1.1"}, ranking(nil, peer, false))
	assert.Equal(t, []string{"0 127.0.0.1", "1 172.17.0.1", "1 10.0.0.2", "1 fd00::2", "1 169.254.1.1"}, ranking(nil, peer, true))
}

func TestBothEndsWantTheSameNetwork(t *testing.T) {
	slow, fast, faster, named := preference{speed: 10}, preference{speed: 100}, preference{speed: 1000}, preference{true, 10}
	first, second := []string{"0 10.0.0.2", "1 10.1.0.2"}, []string{"0 10.1.0.2", "1 10.0.0.2"}
	for name, c := range map[string]struct {
		a, b [2]preference
		want []string
	}{
		"the fastest":                {[2]preference{slow, fast}, [2]preference{slow, fast}, second},
		"the slower end counts":      {[2]preference{fast, faster}, [2]preference{fast, slow}, first},
		"the named one":              {[2]preference{fast, named}, [2]preference{fast, named}, second},
		"only one host is named":     {[2]preference{fast, named}, [2]preference{fast, slow}, second},
		"named on either network":    {[2]preference{named, fast}, [2]preference{slow, {true, 100}}, second},
		"one host knows no speeds":   {[2]preference{}, [2]preference{slow, fast}, []string{"0 10.1.0.2", "0 10.0.0.2"}},
		"neither is wanted any more": {[2]preference{fast, fast}, [2]preference{fast, fast}, []string{"0 10.0.0.2", "0 10.1.0.2"}},
	} {
		for _, ends := range [][2][2]preference{{c.a, c.b}, {c.b, c.a}} {
			own, peer := []Address{at("10.0.0.1", ends[0][0]), at("10.1.0.1", ends[0][1])}, []Address{at("10.0.0.2", ends[1][0]), at("10.1.0.2", ends[1][1])}
			assert.Equal(t, c.want, ranking(own, peer, false), name)
		}
	}
}

func TestThisEndsInterfacesComeBeforeThePeersName(t *testing.T) {
	peer := []Address{at("10.0.0.2", preference{true, 1000}), at("10.1.0.2", preference{})}
	assert.Equal(t, []string{"0 10.1.0.2", "1 10.0.0.2"}, ranking(addresses("10.1.0.1"), peer, false))
}

func TestARoutedNetworkIsAsFastAsTheInterfaceThatLeadsToIt(t *testing.T) {
	own := []Address{at("10.0.0.1", preference{speed: 10}), at("10.1.0.1", preference{speed: 1000})}
	peer := []Address{at("192.168.0.2", preference{speed: 4000}), at("10.1.7.2", preference{speed: 1000}), at("10.0.0.2", preference{speed: 10})}
	assert.Equal(t, []string{"0 10.1.7.2", "1 10.0.0.2", "1 192.168.0.2"}, ranking(own, peer, false))
}

// connTo is a connection that has nothing but the address of its other end.
type connTo struct {
	net.Conn
	to Address
}

func (c connTo) RemoteAddr() net.Addr { return net.TCPAddrFromAddrPort(c.to.AddrPort) }

func TestABetterNetworkIsWaitedForOnceForEachHost(t *testing.T) {
	host := Record{stack: sys.StackID{1}, Addresses: []Address{at("10.1.0.2", preference{named: true}), at("10.0.0.2", preference{})}}
	c, paths := &Connector{}, view{}.rank(host.Addresses)
	connected := func(rank int, to Address) {
		c.NewRedialer(&oob.Conn{Conn: connTo{to: to}}, oob.ConnID{Peer: btl.Name{Rank: rank}}, true, host)
	}
	next := func(stack sys.StackID) []oob.Candidate {
		return c.candidates(oob.ConnID{Peer: btl.Name{Rank: 9}}, stack, paths)
	}
	waiting := []oob.Candidate{{Network: "tcp", Address: "10.1.0.2:1"}, {Network: "tcp", Address: "10.0.0.2:1", Tier: 1}}
	racing := []oob.Candidate{{Network: "tcp", Address: "10.1.0.2:1"}, {Network: "tcp", Address: "10.0.0.2:1"}}

	assert.Equal(t, waiting, next(host.stack))
	connected(1, host.Addresses[1])
	assert.Equal(t, racing, next(host.stack))
	assert.Equal(t, waiting, next(sys.StackID{2}), "another host")
	connected(2, host.Addresses[0])
	assert.Equal(t, waiting, next(host.stack), "the better network works again")
}

func TestOnlyAPeerInTheSameNamespaceIsLocal(t *testing.T) {
	c, paths := &Connector{stack: sys.StackID{1}}, view{}.rank([]Address{at("10.0.0.2", preference{})})
	assert.True(t, c.candidates(oob.ConnID{}, c.stack, paths)[0].Local)
	assert.False(t, c.candidates(oob.ConnID{}, sys.StackID{2}, paths)[0].Local)
}
