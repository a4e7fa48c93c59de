package inet

import (
	"context"
	"net"
	"net/netip"
	"slices"
	"strings"

	"github.com/volley/volley/internal/param"
)

// EnvNamed holds what [NamedAddresses] returned on this host. A launcher sets it for its ranks.
var EnvNamed = param.Reserve("named_addresses")

// A Naming is what a launcher knows of how the user named this host.
type Naming struct {
	Name          string // or an address; empty if the user named no host
	SSHConnection string // that variable, if the host was reached by this name

	// LookUp is like net.Resolver.LookupNetIP. It is nil if the answer is not worth a wait.
	LookUp func(ctx context.Context, network, name string) ([]netip.Addr, error)
}

// NamedAddresses returns those of this host's addresses that the user meant by its name, with commas between them.
func NamedAddresses(ctx context.Context, n Naming) string {
	var own []netip.Addr
	addresses, _ := net.InterfaceAddrs() // without them there is no choice to make
	for _, address := range addresses {
		if prefix, err := netip.ParsePrefix(address.String()); err == nil && dialable(prefix.Addr()) && !prefix.Addr().IsLoopback() {
			own = append(own, prefix.Addr())
		}
	}
	var texts []string
	for _, ip := range n.among(ctx, own) {
		texts = append(texts, ip.String())
	}
	return strings.Join(texts, ",")
}

// among asks the resolver and then ssh. On its own host a name may lead to loopback or to every address, and an alias of ssh leads nowhere.
func (n Naming) among(ctx context.Context, own []netip.Addr) []netip.Addr {
	if n.Name == "" || len(own) < 2 {
		return nil
	}
	named := parseAddresses(n.Name)
	if named == nil && n.LookUp != nil {
		named, _ = n.LookUp(ctx, "ip", n.Name) // a failure leaves ssh's word
	}
	named = slices.DeleteFunc(slices.Clone(own), func(ip netip.Addr) bool {
		return !slices.ContainsFunc(named, func(other netip.Addr) bool { return other.Unmap() == ip })
	})
	if ip := serverAddress(n.SSHConnection); slices.Contains(named, ip) || len(named) == 0 && slices.Contains(own, ip) {
		return []netip.Addr{ip}
	}
	return named
}

// serverAddress reads SSH_CONNECTION, which has the client's address and port and then the server's. It returns the zero value for other text.
func serverAddress(connection string) netip.Addr {
	fields := strings.Fields(connection)
	if len(fields) != 4 {
		return netip.Addr{}
	}
	ip, _ := netip.ParseAddr(fields[2])
	return ip.Unmap()
}

// parseAddresses returns the valid ones of a list with commas.
func parseAddresses(list string) (addresses []netip.Addr) {
	for text := range strings.SplitSeq(list, ",") {
		if ip, err := netip.ParseAddr(text); err == nil {
			addresses = append(addresses, ip)
		}
	}
	return addresses
}
