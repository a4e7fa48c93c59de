package inet

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"slices"
	"strings"
	"syscall"

	"github.com/volley/volley/internal/param"
)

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

// ListenWith has open listen at each address that the parameter tcp_if picks, on a port of tcp_ports. Without tcp_if that is one
// on loopback, or all if the job spans hosts.
func ListenWith(params param.Values, distributed bool, logger *slog.Logger, open func(netip.AddrPort) error) (err error) {
	filter, ports, opened := interfacesParam.Get(params), portsParam.Get(params), 0
	wanted, most := []netip.Addr{netip.AddrFrom4([4]byte{127, 0, 0, 1}), netip.IPv6Loopback()}, 1
	if filter.Names == nil && distributed {
		filter.Exclude = true // an empty list of exclusions picks all
	}
	if filter.Names != nil || filter.Exclude {
		wanted, err = pick(filter)
		if err != nil {
			return err
		}
		most = maxAddresses
	}
	var failures []error
	for _, ip := range wanted {
		if err := ports.listen(ip, open); err != nil {
			failures = append(failures, err)
			continue
		}
		opened++
		if opened == most {
			break
		}
	}
	if opened == 0 {
		return errors.Join(failures...)
	}
	for _, err := range failures {
		level := slog.LevelWarn
		if errors.Is(err, syscall.EADDRNOTAVAIL) || errors.Is(err, syscall.EAFNOSUPPORT) { // an address that is not in use yet, or no IPv6
			level = slog.LevelDebug
		}
		logger.Log(context.Background(), level, "volley: cannot listen on an address", "error", err)
	}
	return nil
}

func pick(filter param.Filter) (picked []netip.Addr, err error) {
	all, err := localAddresses()
	if err != nil {
		return nil, err
	}
	var choices []string
	for _, a := range all {
		choices = append(choices, fmt.Sprint(a.device, " ", a.prefix))
		if a.passes(filter) && !slices.Contains(picked, a.prefix.Addr()) {
			picked = append(picked, a.prefix.Addr())
		}
	}
	switch {
	case picked == nil:
		return nil, fmt.Errorf("tcp_if picks none of this host's addresses (%s)", strings.Join(choices, ", "))
	case len(picked) > maxAddresses:
		return nil, fmt.Errorf("tcp_if picks %d addresses, and the limit is %d", len(picked), maxAddresses)
	}
	return picked, nil
}

func addressOf(address net.Addr) netip.AddrPort {
	a := address.(*net.TCPAddr).AddrPort()
	return netip.AddrPortFrom(a.Addr().Unmap(), a.Port())
}
