package inet

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"slices"
	"strings"

	"github.com/volley/volley/internal/param"
)

var interfacesParam = param.New("tcp_if", "",
	"Interfaces or CIDRs to use (eth0,10.1.0.0/16) or not to (^docker0). Unset: loopback, and all others if the job spans hosts. Data takes the one by which the hosts were named, or else the fastest.",
	parseInterfaces)

// A localAddress belongs to an interface that is up.
type localAddress struct {
	device string
	prefix netip.Prefix // the address, with the length of its subnet
}

func parseInterfaces(text string) (param.Filter, error) {
	filter, err := param.ParseFilter(text)
	for _, name := range filter.Names {
		if _, bad := netip.ParsePrefix(name); bad != nil && strings.Contains(name, "/") {
			return param.Filter{}, errors.New("want interface names, or CIDRs such as 10.1.0.0/16")
		}
	}
	return filter, err
}

func (a localAddress) passes(filter param.Filter) bool {
	listed := filter.Lists(a.device) || slices.ContainsFunc(filter.Names, func(name string) bool {
		subnet, err := netip.ParsePrefix(name)
		return err == nil && subnet.Contains(a.prefix.Addr())
	})
	return listed != filter.Exclude
}

// dialable leaves out, among others, link-local IPv6 addresses: they need a zone, and one host's
// zones mean nothing to another.
func dialable(ip netip.Addr) bool {
	return ip.IsGlobalUnicast() || ip.IsLoopback() || ip.Is4() && ip.IsLinkLocalUnicast()
}

func localAddresses() (all []localAddress, err error) {
	devices, err := net.Interfaces()
	if err != nil {
		return nil, err
	}
	for _, device := range devices {
		if device.Flags&net.FlagUp == 0 {
			continue
		}
		addresses, err := device.Addrs()
		if err != nil {
			return nil, err
		}
		for _, address := range addresses {
			if prefix, err := netip.ParsePrefix(address.String()); err == nil && dialable(prefix.Addr()) {
				all = append(all, localAddress{device.Name, prefix})
			}
		}
	}
	return all, nil
}

// A pickedAddress is one that tcp_if allows.
type pickedAddress struct {
	ip     netip.Addr
	device string
	preference
}

// pick returns the addresses that pass a filter: loopback, then those that the user named, and then the others by speed.
func pick(filter param.Filter) (picked []pickedAddress, err error) {
	all, err := localAddresses()
	if err != nil {
		return nil, err
	}
	var choices []string
	named, speeds := parseAddresses(os.Getenv(EnvNamed)), map[string]speed{}
	for _, a := range all {
		ip := a.prefix.Addr()
		choices = append(choices, fmt.Sprint(a.device, " ", a.prefix))
		if !a.passes(filter) || slices.ContainsFunc(picked, func(p pickedAddress) bool { return p.ip == ip }) {
			continue
		}
		p := pickedAddress{ip, a.device, preference{named: slices.Contains(named, ip)}}
		if ip.IsGlobalUnicast() { // a link on which a host had to give itself an address is seldom the cluster's
			if _, read := speeds[a.device]; !read {
				speeds[a.device] = speedOf(netClass, a.device)
			}
			p.speed = speeds[a.device]
		}
		picked = append(picked, p)
	}
	if picked == nil {
		return nil, fmt.Errorf("tcp_if picks none of this host's addresses (%s)", strings.Join(choices, ", "))
	}
	slices.SortStableFunc(picked, func(a, b pickedAddress) int {
		return cmp.Or(cmp.Compare(count(b.ip.IsLoopback()), count(a.ip.IsLoopback())), cmp.Compare(count(b.named), count(a.named)), cmp.Compare(b.speed, a.speed))
	})
	return picked, nil
}

// filterOf returns tcp_if. If that is unset, it returns a filter that passes everything.
func filterOf(params param.Values) (filter param.Filter, set bool) {
	filter = interfacesParam.Get(params)
	set = filter.Names != nil || filter.Exclude
	filter.Exclude = filter.Exclude || !set
	return filter, set
}

// Devices returns the interfaces that data for other hosts may take, best first, for a library that makes its own connections.
// The first chosen of them are the user's choice, through the name of the host or else through tcp_if.
func Devices(params param.Values) (devices []string, chosen int, err error) {
	filter, set := filterOf(params)
	picked, err := pick(filter)
	for _, p := range picked {
		if !p.ip.IsLoopback() && !slices.Contains(devices, p.device) {
			devices, chosen = append(devices, p.device), chosen+count(p.named)
		}
	}
	if set && chosen == 0 {
		chosen = len(devices)
	}
	return devices, chosen, err
}
