package plan

import (
	"cmp"
	"errors"
	"fmt"
	"math/bits"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"
)

// A Protocol is what a GID speaks.
type Protocol uint8

// The protocols, from worst to best for two ports that share several.
const (
	RoCEv1 Protocol = iota
	RoCEv2
	InfiniBand
)

func (p Protocol) String() string { return [...]string{"RoCE v1", "RoCE v2", "InfiniBand"}[p] }

// A GID is an address of a port. On RoCE it is an IP address.
type GID struct {
	Raw      [16]byte
	Protocol Protocol
	Index    uint8 // in its port's table; a route header can name no higher one
	Subnet   uint8 // how many bits of Raw name its IP network; 0 if that is unknown
}

func (g GID) address() netip.Addr { return netip.AddrFrom16(g.Raw).Unmap() }

func (g GID) String() string { return fmt.Sprintf("%v (GID %d, %v)", g.address(), g.Index, g.Protocol) }

// merit ranks the GIDs of one port.
func (g GID) merit() int {
	merit := 2 * int(g.Protocol)
	if !g.address().IsLinkLocalUnicast() {
		merit++
	}
	return merit
}

// affinity is 0 if two GIDs cannot talk, and otherwise higher the likelier it is that they can.
// Addresses in one subnet are as good as any. Of others, those that share a longer prefix are likelier to have a route.
func affinity(a, b GID) int {
	shared := 0
	for i := 0; i < len(a.Raw) && shared == 8*i; i++ {
		shared += bits.LeadingZeros8(a.Raw[i] ^ b.Raw[i])
	}
	switch {
	case a.merit() != b.merit() || a.address().Is4() != b.address().Is4():
		return 0
	case a.Protocol != InfiniBand && a.Subnet > 0 && shared >= int(max(a.Subnet, b.Subnet)):
		return a.merit()<<8 + 8*len(a.Raw) + 1
	case a.Protocol != InfiniBand:
		return a.merit()<<8 + shared + 1
	case shared < 64: // another subnet, whose LIDs mean nothing here
		return 0
	}
	return a.merit() << 8 // the rest of the GID is a serial number
}

// A GIDFilter is the value of verbs_gid. A GID must be in each of its lists that is not empty.
type GIDFilter struct {
	indexes   []uint8
	protocols []Protocol
	subnets   []netip.Prefix
}

// ParseGIDFilter parses indexes, RoCE versions, addresses and CIDRs, separated by commas.
func ParseGIDFilter(text string) (f GIDFilter, err error) {
	if text == "" {
		return f, nil
	}
	for term := range strings.SplitSeq(strings.ToLower(text), ",") {
		term = strings.TrimSpace(term)
		if index, err := strconv.ParseUint(term, 10, 8); err == nil {
			f.indexes = append(f.indexes, uint8(index))
		} else if version := slices.Index([]string{RoCEv1: "v1", RoCEv2: "v2"}, term); version >= 0 {
			f.protocols = append(f.protocols, Protocol(version))
		} else if subnet, err := netip.ParsePrefix(term); err == nil {
			f.subnets = append(f.subnets, subnet)
		} else if ip, err := netip.ParseAddr(term); err == nil {
			f.subnets = append(f.subnets, netip.PrefixFrom(ip.Unmap(), ip.Unmap().BitLen()))
		} else {
			return GIDFilter{}, errors.New("want v1, v2, addresses, CIDRs or indexes from 0 to 255, separated by commas")
		}
	}
	return f, nil
}

func (f GIDFilter) allows(g GID) bool {
	return (f.indexes == nil || slices.Contains(f.indexes, g.Index)) &&
		(f.protocols == nil || slices.Contains(f.protocols, g.Protocol)) &&
		(f.subnets == nil || slices.ContainsFunc(f.subnets, func(s netip.Prefix) bool { return s.Contains(g.address()) }))
}

// A Namespace is what a process's own network interfaces have.
type Namespace struct {
	MACs      []net.HardwareAddr
	Addresses []netip.Prefix
}

// subnetOf returns the length of the prefix that g has here, counted in IPv6's bits, or 0 if g is of another namespace.
func (n Namespace) subnetOf(g GID) uint8 {
	for _, p := range n.Addresses {
		if p.Addr() == g.address() {
			return uint8(max(128-p.Addr().BitLen()+p.Bits(), 1))
		}
	}
	// Even without IPv6 an interface has a default GID, which is made from its MAC address.
	for _, m := range n.MACs {
		if len(m) == 6 && g.Raw == [16]byte{0xfe, 0x80, 8: m[0] ^ 2, m[1], m[2], 0xff, 0xfe, m[3], m[4], m[5]} {
			return 64
		}
	}
	return 0
}

// Own returns the namespace's GIDs in a RoCE port's table, with their subnets. Where namespaces share a device, the table has those
// of all. If none is its own, the process borrows the host's interface, and Own returns the whole table.
func (n Namespace) Own(table []GID) (own []GID) {
	for _, g := range table {
		g.Subnet = n.subnetOf(g)
		if g.Subnet > 0 {
			own = append(own, g)
		}
	}
	if own == nil {
		return table
	}
	return own
}

// MaxGIDs is the most that a port offers to its peers.
const MaxGIDs = 32

// Pick returns the GIDs of a table that a port should offer, best first.
func (f GIDFilter) Pick(table []GID) ([]GID, error) {
	// An InfiniBand port's spare entries have its subnet's prefix, and nothing after it.
	valid := slices.DeleteFunc(slices.Clone(table), func(g GID) bool {
		return g.Raw == [16]byte{} || g.Protocol == InfiniBand && [8]byte(g.Raw[8:]) == [8]byte{}
	})
	picked := slices.DeleteFunc(slices.Clone(valid), func(g GID) bool { return !f.allows(g) })
	switch {
	case len(valid) == 0:
		return nil, errors.New("it has no GID; on RoCE, give its network interface an address")
	case len(picked) == 0:
		return nil, fmt.Errorf("verbs_gid picks none of its GIDs %v", valid)
	}
	slices.SortStableFunc(picked, func(a, b GID) int { return cmp.Compare(b.merit(), a.merit()) })
	return picked[:min(len(picked), MaxGIDs)], nil
}
