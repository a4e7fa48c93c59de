package inet

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"net/netip"
	"syscall"

	"github.com/volley/volley/internal/param"
)

// ListenWith has open listen at each address that the parameter tcp_if picks, best first, on a port of tcp_ports. Without tcp_if that
// is one on loopback, or all if the job spans hosts. After an error the caller closes what has been opened.
func ListenWith(params param.Values, distributed bool, logger *slog.Logger, open func(netip.AddrPort) error) error {
	return listenEach(params, distributed, logger, func(at Address) error { return open(at.AddrPort) })
}

// listenEach stops at as many addresses as a record holds. It passes over one that cannot be used, unless that is for want of a port.
func listenEach(params param.Values, distributed bool, logger *slog.Logger, open func(Address) error) (err error) {
	wanted, most := []pickedAddress{{ip: netip.AddrFrom4([4]byte{127, 0, 0, 1})}, {ip: netip.IPv6Loopback()}}, 1
	if filter, set := filterOf(params); set || distributed {
		wanted, err = pick(filter)
		if err != nil {
			return err
		}
		most = maxAddresses
	}
	var failures []error
	search, opened := Ports(params).Search(), 0
	for _, p := range wanted {
		err := search.Listen(func(port uint16) error { return open(Address{netip.AddrPortFrom(p.ip, port), p.preference}) })
		if errors.Is(err, ErrNoPort) {
			return err
		}
		if err != nil {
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

// ListenTCP is net.Listen without multipath TCP, which is no use to a dialer that does not ask for it.
func ListenTCP(address string) (net.Listener, error) {
	var config net.ListenConfig
	config.SetMultipathTCP(false)
	return config.Listen(context.Background(), "tcp", address)
}

func addressOf(address net.Addr) netip.AddrPort {
	a := address.(*net.TCPAddr).AddrPort()
	return netip.AddrPortFrom(a.Addr().Unmap(), a.Port())
}
