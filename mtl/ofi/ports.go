//go:build ofi && linux

package ofi

import (
	"errors"
	"fmt"
	"strings"
	"syscall"

	"github.com/volley/volley/cgo/dl"
	"github.com/volley/volley/cgo/fabric"
	"github.com/volley/volley/internal/oob/inet"
)

// overTCP reports whether a provider's domains are interfaces, on which it listens.
func overTCP(provider string) bool {
	core, _, _ := strings.Cut(provider, ";")
	return core == "tcp" || core == "net"
}

// ports is tcp_ports as the library read it when it loaded.
var ports inet.PortRange

func confine(r inet.PortRange) {
	ports = r
	if !r.IsSet() {
		return
	}
	for _, provider := range []string{"TCP", "NET"} {
		dl.Setenv("FI_"+provider+"_PORT_LOW_RANGE", fmt.Sprint(r.First))
		dl.Setenv("FI_"+provider+"_PORT_HIGH_RANGE", fmt.Sprint(r.Last))
	}
}

// listenTries bounds how often an endpoint is made again because another process was quicker to listen on its port.
const listenTries = 64

// openWithinPorts is offer.Open. The provider binds a port well before it listens there, and until then others can bind it too.
func openWithinPorts(offer fabric.Offer, config fabric.Config) (endpoint *fabric.Endpoint, err error) {
	if !ports.IsSet() || !overTCP(offer.Provider) {
		return offer.Open(config)
	}
	for range listenTries {
		endpoint, err = offer.Open(config)
		if errors.Is(err, fabric.Error(syscall.EADDRNOTAVAIL)) { // it has tried every port
			break
		}
		if !errors.Is(err, fabric.Error(syscall.EADDRINUSE)) {
			return endpoint, err
		}
	}
	return nil, ports.UsedUp(err)
}
