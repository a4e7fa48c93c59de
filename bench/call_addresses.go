package bench

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/volley/volley/internal/param"
	"github.com/volley/volley/service"
)

// A hostAddress belongs to an interface that is up.
type hostAddress struct {
	device string
	prefix netip.Prefix // the address, with the length of its subnet
}

// hostAddresses leaves out link-local IPv6 addresses, whose zones mean nothing to another host.
func hostAddresses() (all []hostAddress, err error) {
	devices, err := net.Interfaces()
	if err != nil {
		return nil, err
	}
	for _, device := range devices {
		addresses, err := device.Addrs()
		if err != nil {
			return nil, err
		}
		for _, address := range addresses {
			prefix, err := netip.ParsePrefix(address.String())
			if ip := prefix.Addr(); err == nil && device.Flags&net.FlagUp != 0 && (ip.Is4() || !ip.IsLinkLocalUnicast()) {
				all = append(all, hostAddress{device.Name, prefix})
			}
		}
	}
	return all, nil
}

// pickAddresses applies tcp_if as the transport tcp does: unset, it means loopback, and all others if the job spans hosts.
func pickAddresses(all []hostAddress, filter param.Filter, spansHosts bool) (picked []netip.Addr) {
	for _, a := range all {
		ip := a.prefix.Addr()
		listed := filter.Lists(a.device) || slices.ContainsFunc(filter.Names, func(name string) bool {
			subnet, err := netip.ParsePrefix(name)
			return err == nil && subnet.Contains(ip)
		})
		unset := filter.Names == nil && !filter.Exclude
		if listed != filter.Exclude || unset && (spansHosts || ip.IsLoopback()) {
			picked = append(picked, ip)
		}
	}
	return picked
}

// portRange returns the ends of the parameter tcp_ports, which Init has checked. Unset, both are 0: any port.
func portRange(text string) (first, last int) {
	from, to, _ := strings.Cut(text, "-")
	first, _ = strconv.Atoi(strings.TrimSpace(from))
	last, _ = strconv.Atoi(strings.TrimSpace(to))
	return first, max(first, last)
}

// listenForJob has server listen where the parameters tcp_if and tcp_ports allow, and returns those addresses.
func listenForJob(j *job, server *service.Server) (addresses []string, err error) {
	spansHosts := false
	for rank := range j.world.Size() {
		local, err := j.sharesHost(rank)
		if err != nil {
			return nil, err
		}
		spansHosts = spansHosts || !local
	}
	all, err := hostAddresses()
	if err != nil {
		return nil, err
	}
	filter, err := param.ParseFilter(j.params["tcp_if"])
	if err != nil {
		return nil, err
	}
	failure := errors.New("tcp_if picks none of this host's addresses")
	first, last := portRange(j.params["tcp_ports"])
	for _, ip := range pickAddresses(all, filter, spansHosts) {
		address, err := listenInRange(server, ip, first, last)
		if err != nil {
			failure = err
			continue
		}
		addresses = append(addresses, address)
	}
	if addresses == nil {
		return nil, fmt.Errorf("the server has nowhere to listen: %w", failure)
	}
	return addresses, nil
}

func listenInRange(server *service.Server, ip netip.Addr, first, last int) (string, error) {
	for port := first; ; port++ {
		address, err := server.Listen(net.JoinHostPort(ip.String(), strconv.Itoa(port)))
		if port == last || !errors.Is(err, syscall.EADDRINUSE) {
			return address, err
		}
	}
}

// nearestFirst orders a server's addresses: this host's own, those in its subnets, and the rest. Unless the server is
// local it leaves out the first kind, such as loopback and a bridge that every host has.
func nearestFirst(addresses []string, own []hostAddress, local bool) []string {
	const thisHost, sameSubnet, routed = 0, 1, 2
	distance := func(address string) int {
		at, _ := netip.ParseAddrPort(address) // Listen made it
		switch {
		case at.Addr().IsLoopback() || slices.ContainsFunc(own, func(a hostAddress) bool { return a.prefix.Addr() == at.Addr() }):
			return thisHost
		case slices.ContainsFunc(own, func(a hostAddress) bool { return a.prefix.Contains(at.Addr()) }):
			return sameSubnet
		}
		return routed
	}
	usable := slices.DeleteFunc(slices.Clone(addresses), func(address string) bool { return !local && distance(address) == thisHost })
	slices.SortStableFunc(usable, func(a, b string) int { return cmp.Compare(distance(a), distance(b)) })
	return usable
}
