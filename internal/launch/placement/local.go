package placement

import (
	"context"
	"net"
	"net/netip"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/volley/volley/internal/launch/hostfile"
)

const (
	lookupPatience = 2 * time.Second // for all names together
	lookupsAtOnce  = 32
)

// LocalNames returns those of the entries' names that mean this machine. A name that does not
// resolve in time is taken for another's, since the launch agent may know it.
func LocalNames(ctx context.Context, entries []hostfile.Entry) (map[string]bool, error) {
	if entries == nil {
		return nil, nil
	}
	self, err := thisMachine()
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, lookupPatience)
	defer cancel()
	var names []string
	for _, e := range entries {
		names = append(names, e.Name)
	}
	slices.Sort(names)
	names = slices.Compact(names)

	answers := make([]bool, len(names))
	var lookups sync.WaitGroup
	for first := range min(lookupsAtOnce, len(names)) {
		lookups.Go(func() {
			for i := first; i < len(names); i += lookupsAtOnce {
				answers[i] = self.isCalled(ctx, names[i])
			}
		})
	}
	lookups.Wait()
	local := map[string]bool{}
	for i, name := range names {
		local[name] = answers[i]
	}
	return local, nil
}

// OwnNames is LocalNames without look-ups: it knows only this machine's own names and addresses.
func OwnNames(entries []hostfile.Entry) (map[string]bool, error) {
	if entries == nil {
		return nil, nil
	}
	self, err := thisMachine()
	local := map[string]bool{}
	for _, e := range entries {
		local[e.Name] = self.hasName(e.Name)
	}
	return local, err
}

type machine struct {
	names     []string
	addresses []netip.Addr
	lookUp    func(ctx context.Context, network, name string) ([]netip.Addr, error)
}

func thisMachine() (m machine, err error) {
	name, err := os.Hostname()
	if err != nil {
		return m, err
	}
	name = strings.ToLower(name)
	short, _, _ := strings.Cut(name, ".")
	m.names, m.lookUp = []string{"localhost", name, short}, net.DefaultResolver.LookupNetIP
	addresses, err := net.InterfaceAddrs()
	for _, address := range addresses {
		if prefix, err := netip.ParsePrefix(address.String()); err == nil {
			m.addresses = append(m.addresses, prefix.Addr())
		}
	}
	return m, err
}

// hasName reports whether name is one of the machine's own, or spells one of its addresses.
func (m machine) hasName(name string) bool {
	address, _ := netip.ParseAddr(name) // the zero address is nobody's
	return slices.Contains(m.names, hostfile.Key(name)) || m.hasAddress(address)
}

func (m machine) hasAddress(a netip.Addr) bool {
	return a.IsLoopback() || slices.Contains(m.addresses, a.Unmap().WithZone(""))
}

func (m machine) isCalled(ctx context.Context, name string) bool {
	if m.hasName(name) {
		return true
	}
	if ctx.Err() != nil { // the resolver would still start a query, and leave it running
		return false
	}
	addresses, _ := m.lookUp(ctx, "ip", name)
	return slices.ContainsFunc(addresses, m.hasAddress)
}
