package daemon

import (
	"context"
	"net"
	"os"
	"time"

	"github.com/volley/volley/internal/oob/inet"
)

// longestLookUp bounds the wait for this host's name, after which the ranks start without the answer.
const longestLookUp = time.Second

// namedAddresses returns the ranks' value of inet.EnvNamed. A job on one host waits for no resolver.
func (d *daemon) namedAddresses() string {
	if d.HostName == "" {
		return ""
	}
	naming := inet.Naming{Name: d.HostName}
	if d.Remote { // otherwise the variable describes the user's own login
		naming.SSHConnection = os.Getenv("SSH_CONNECTION")
	}
	if len(d.ranks) < d.Size {
		naming.LookUp = net.DefaultResolver.LookupNetIP
	}
	ctx, cancel := context.WithTimeout(context.Background(), min(longestLookUp, d.Timeout/4))
	defer cancel()
	return inet.NamedAddresses(ctx, naming)
}
