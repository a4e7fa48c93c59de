package inet

import (
	"cmp"
	"fmt"
	"net"
	"net/netip"
	"slices"

	"github.com/volley/volley/btl"
	"github.com/volley/volley/internal/oob"
)

// A distance is a guess at how likely an address is to lead to the peer. Only the handshake shows whether it does.
type distance int

const (
	loopback distance = iota
	sameSubnet
	routed
	selfAssigned
	elsewhere // from here, the address leads to another host than the peer's
)

// A path leads from one of this host's addresses to one of a peer's. Both ends count alike, so that the two processes want the same
// path whichever of them dials.
type path struct {
	to, from Address // from is zero unless this process listens there
	distance distance
}

// compareWanted puts first the path that data should take: loopback, then one that tcp_if picks, one that the user named, and the fastest.
func compareWanted(a, b path) int {
	return cmp.Or(
		cmp.Compare(count(b.distance == loopback), count(a.distance == loopback)),
		cmp.Compare(count(b.from.IsValid()), count(a.from.IsValid())),
		cmp.Compare(count(b.to.named, b.from.named), count(a.to.named, a.from.named)),
		cmp.Compare(min(b.to.speed, b.from.speed), min(a.to.speed, a.from.speed)),
	)
}

func count(conditions ...bool) (n int) {
	for _, holds := range conditions {
		if holds {
			n++
		}
	}
	return n
}

// A view is what this process knows of its own end of each path.
type view struct {
	local     []localAddress
	listening []Address
	source    func(to netip.AddrPort) netip.Addr
	sameStack bool
}

func newView(peer, listening []Address, sameStack bool) (v view, err error) {
	v = view{listening: listening, source: sourceFor, sameStack: sameStack}
	if slices.ContainsFunc(peer, func(a Address) bool { return !isLoopback(a) }) {
		v.local, err = localAddresses()
	}
	return v, err
}

// sourceFor returns the address that the kernel would send from, or the zero value if it has no route. No packet is sent.
func sourceFor(to netip.AddrPort) netip.Addr {
	socket, err := net.DialUDP("udp", nil, net.UDPAddrFromAddrPort(to))
	if err != nil {
		return netip.Addr{}
	}
	defer socket.Close()
	return socket.LocalAddr().(*net.UDPAddr).AddrPort().Addr().Unmap()
}

func (v view) distanceTo(ip netip.Addr) distance {
	switch {
	case !v.sameStack && (ip.IsLoopback() || slices.ContainsFunc(v.local, func(o localAddress) bool { return o.prefix.Addr() == ip })):
		return elsewhere
	case ip.IsLoopback():
		return loopback
	case ip.IsLinkLocalUnicast():
		return selfAssigned
	case slices.ContainsFunc(v.local, func(o localAddress) bool { return o.prefix.Contains(ip) }):
		return sameSubnet
	}
	return routed
}

// rank returns the paths that may lead to a peer, best first.
func (v view) rank(peer []Address) (paths []path) {
	for _, to := range peer {
		p := path{to: to, distance: v.distanceTo(to.Addr())}
		if p.distance == elsewhere {
			continue
		}
		if p.distance != loopback && v.listening != nil {
			if i := indexOf(v.listening, v.source(to.AddrPort)); i >= 0 {
				p.from = v.listening[i]
			}
		}
		paths = append(paths, p)
	}
	slices.SortStableFunc(paths, func(a, b path) int {
		return cmp.Or(compareWanted(a, b), cmp.Compare(a.distance, b.distance), cmp.Compare(max(b.to.speed, b.from.speed), max(a.to.speed, a.from.speed)))
	})
	return paths
}

// candidatesOf gives ranked paths their tiers. Those that are wanted equally share one.
func candidatesOf(paths []path) (candidates []oob.Candidate) {
	tier := 0
	for i, p := range paths {
		if i > 0 && compareWanted(paths[i-1], p) != 0 {
			tier++
		}
		candidates = append(candidates, oob.Candidate{Network: "tcp", Address: p.to.String(), Tier: tier})
	}
	return candidates
}

// rank returns where to dial a peer, best first, or says why there is nowhere.
func (c *Connector) rank(r Record) ([]path, error) {
	v, err := newView(r.Addresses, c.listening(), r.stack == c.stack)
	if paths := v.rank(r.Addresses); err != nil || paths != nil {
		return paths, err
	}
	err = fmt.Errorf("it is on another host or network namespace, out of reach at %v; set tcp_if", r.Addresses)
	if !slices.ContainsFunc(v.listening, func(a Address) bool { return !isLoopback(a) }) { // so it cannot dial back either
		err = oob.Mark(err, btl.ErrInapplicable)
	}
	return nil, err
}

// Nearest returns those of a peer's addresses that may lead to it, best first. Those that are equally near keep their order.
func Nearest(addresses []netip.AddrPort, sameStack bool) (ranked []netip.AddrPort, err error) {
	var peer []Address
	for _, address := range addresses {
		peer = append(peer, Address{AddrPort: address})
	}
	v, err := newView(peer, nil, sameStack)
	for _, p := range v.rank(peer) {
		ranked = append(ranked, p.to.AddrPort)
	}
	return ranked, err
}

func indexOfPath(paths []path, to netip.Addr) int {
	return slices.IndexFunc(paths, func(p path) bool { return p.to.Addr() == to })
}

// moveTo puts a candidate at another index, and keeps the order of the others.
func moveTo(candidates []oob.Candidate, from, to int) {
	moved := candidates[from]
	copy(candidates, slices.Insert(slices.Delete(candidates, from, from+1), to, moved))
}
