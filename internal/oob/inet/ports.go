package inet

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"net/netip"
	"strconv"
	"strings"
	"syscall"

	"github.com/volley/volley/internal/param"
)

var portsParam = param.New("tcp_ports", "",
	"The ports to listen on, such as 7400-7499, for a firewall. Each rank of a host needs one for each transport and open Port. Unset: any.", parsePorts)

// A portRange includes both its ends. The zero value lets the kernel choose.
type portRange struct{ first, last uint16 }

func parsePorts(text string) (portRange, error) {
	if text == "" {
		return portRange{}, nil
	}
	from, to, isRange := strings.Cut(text, "-")
	if !isRange {
		to = from
	}
	first, firstErr := strconv.ParseUint(strings.TrimSpace(from), 10, 16)
	last, lastErr := strconv.ParseUint(strings.TrimSpace(to), 10, 16)
	if firstErr != nil || lastErr != nil || first == 0 || last < first {
		return portRange{}, errors.New("want a port from 1 to 65535, or a rising range such as 7400-7499")
	}
	return portRange{uint16(first), uint16(last)}, nil
}

// listen has open take a free port of the range. It starts anywhere, so that the ranks of a host do not all try the same ones.
func (r portRange) listen(ip netip.Addr, open func(netip.AddrPort) error) error {
	count := int(r.last-r.first) + 1
	for start, i := rand.IntN(count), 0; ; i++ {
		port := r.first + uint16((start+i)%count)
		switch err := open(netip.AddrPortFrom(ip, port)); {
		case port == 0 || !errors.Is(err, syscall.EADDRINUSE):
			return err
		case i == count-1:
			return fmt.Errorf("no port of tcp_ports=%d-%d is free: %w", r.first, r.last, err)
		}
	}
}

// ListenTCP is net.Listen without multipath TCP, which is no use to a dialer that does not ask for it.
func ListenTCP(address string) (net.Listener, error) {
	var config net.ListenConfig
	config.SetMultipathTCP(false)
	return config.Listen(context.Background(), "tcp", address)
}
