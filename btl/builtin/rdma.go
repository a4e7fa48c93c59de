package builtin

import (
	"errors"
	"io/fs"
	"slices"

	"github.com/volley/volley/btl"
	"github.com/volley/volley/internal/oob"
	"github.com/volley/volley/internal/sys"
)

// warnOfIdleRDMA has the first use of tcp log a warning if verbs does not apply, as in a build without it, although the host
// has an active port. A job that needs no network, or that leaves verbs out, stays quiet.
func warnOfIdleRDMA(chosen []btl.Transport, devices fs.FS) {
	find := func(name string) int {
		return slices.IndexFunc(chosen, func(t btl.Transport) bool { return t.Info().Name == name })
	}
	if verbs, tcp := find("verbs"), find("tcp"); verbs >= 0 && tcp >= 0 {
		chosen[tcp] = &fallback{tcpTransport: chosen[tcp].(tcpTransport), devices: devices, preferred: chosen[verbs].(optionalTransport)}
	}
}

// tcpTransport is all that tcp implements, which a wrapper must not hide.
type tcpTransport interface {
	btl.Transport
	btl.Descriptor
	btl.Widener
	btl.Forgetter
	oob.Joiner
}

// An optionalTransport may be unavailable on a machine, and says why after Open.
type optionalTransport interface{ Unavailable() error }

type fallback struct {
	tcpTransport
	preferred optionalTransport
	devices   fs.FS
}

// Open comes after that of the preferred transport.
func (f *fallback) Open(host btl.Host) ([]byte, error) {
	reason := f.preferred.Unavailable()
	if !errors.Is(reason, btl.ErrInapplicable) { // the BML warns of any other
		return f.tcpTransport.Open(host)
	}
	ports, attach := sys.ActivePorts(f.devices), host.Attach
	host.Attach = func(peer btl.Name, link btl.Link) (btl.Sink, error) {
		if ports != nil {
			host.Logger.Warn("volley: using tcp although this host has an active RDMA port; btl=^verbs silences this", "ports", ports, "verbs", reason)
			ports = nil
		}
		return attach(peer, link)
	}
	return f.tcpTransport.Open(host)
}
