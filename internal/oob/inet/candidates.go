package inet

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"

	"github.com/volley/volley/btl"
	"github.com/volley/volley/internal/oob"
)

// A distance is a guess at how good an address is. Only the handshake shows whether it leads to the peer.
type distance int

const (
	loopback distance = iota
	sameSubnet
	routed
	selfAssigned
	elsewhere // from here, the address leads to another host than the peer's
)

func candidate(address netip.AddrPort) oob.Candidate {
	return oob.Candidate{Network: "tcp", Address: address.String()}
}

// rank returns where to dial a peer, best first, or says why there is nowhere.
func (c *Connector) rank(r Record) (ranked []netip.AddrPort, err error) {
	ranked, err = Nearest(r.Addresses, r.stack == c.stack)
	if err != nil || len(ranked) > 0 {
		return ranked, err
	}
	err = fmt.Errorf("it is on another host or network namespace, out of reach at %v; set tcp_if", r.Addresses)
	if !c.exposed.Load() { // so it cannot dial back either
		err = oob.Mark(err, btl.ErrInapplicable)
	}
	return nil, err
}

// Nearest returns those of a peer's addresses that may lead to it, best first.
func Nearest(addresses []netip.AddrPort, sameStack bool) (ranked []netip.AddrPort, err error) {
	var own []localAddress
	if slices.ContainsFunc(addresses, func(a netip.AddrPort) bool { return !a.Addr().IsLoopback() }) {
		own, err = localAddresses()
	}
	return rank(addresses, own, sameStack), err
}

func rank(addresses []netip.AddrPort, own []localAddress, sameStack bool) []netip.AddrPort {
	measure := func(a netip.AddrPort) distance {
		ip := a.Addr()
		switch {
		case !sameStack && (ip.IsLoopback() || slices.ContainsFunc(own, func(o localAddress) bool { return o.prefix.Addr() == ip })):
			return elsewhere
		case ip.IsLoopback():
			return loopback
		case ip.IsLinkLocalUnicast():
			return selfAssigned
		case slices.ContainsFunc(own, func(o localAddress) bool { return o.prefix.Contains(ip) }):
			return sameSubnet
		}
		return routed
	}
	ranked := slices.DeleteFunc(slices.Clone(addresses), func(a netip.AddrPort) bool { return measure(a) == elsewhere })
	slices.SortStableFunc(ranked, func(a, b netip.AddrPort) int { return cmp.Compare(measure(a), measure(b)) })
	return ranked
}
