// Package inet makes encrypted TCP connections between the processes of a job: it picks the
// addresses to listen on, publishes them, and ranks a peer's. The tcp transport sends its frames
// over these connections, and the verbs transport sets its links up through them.
package inet

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"github.com/volley/volley/btl"
	"github.com/volley/volley/internal/oob"
	"github.com/volley/volley/internal/param"
	"github.com/volley/volley/internal/secure"
	"github.com/volley/volley/internal/sys"
)

// MaxRails is the most connections that one service has to one peer.
const MaxRails = 16

var interfacesParam = param.New("tcp_if", "",
	"Interfaces or CIDRs to listen on (eth0,10.1.0.0/16) or not to (^docker0). Unset: loopback, and all others if the job spans hosts.", parseInterfaces)

// A Connector is an [oob.Connector] over TCP.
type Connector struct {
	inner       *oob.Connector
	stack       sys.StackID
	timeout     time.Duration
	exposed     atomic.Bool // it listens beyond loopback
	distributed bool
	logger      *slog.Logger
	redialers   sync.Map // the latest for each peer

	// From Listen on.
	params param.Values
	rails  int
	record atomic.Pointer[[]byte]
}

// NewConnector returns a connector that listens nowhere yet. It fills in what host says of config.
func NewConnector(host btl.Host, config oob.Config) *Connector {
	config.Self, config.Secret, config.Logger, config.Timeout, config.Heartbeats = host.Self, host.Secret, host.Logger, host.Timeout, host.Heartbeats
	return &Connector{
		inner: oob.NewConnector(config), stack: sys.OwnStackID(), timeout: host.Timeout, distributed: host.Distributed, logger: host.Logger,
	}
}

// NewConnectorWithSecret is NewConnector for a service with a secret of its own, which every peer shares. Its
// connections are closed if the other host is lost.
func NewConnectorWithSecret(host btl.Host, service string, secret []byte, join func(net.Conn, oob.ConnID)) *Connector {
	host.Secret = func(context.Context, uint64) ([]byte, error) { return secret, nil }
	return NewConnector(host, oob.Config{Service: service, Join: func(_ context.Context, conn *oob.Conn, id oob.ConnID, _ bool) error {
		oob.CloseIfHostLost(conn.Conn, host.Timeout)
		join(conn, id)
		return nil
	}})
}

// Listen starts to accept connections, and returns the record to publish.
func (c *Connector) Listen(params param.Values, rails int) ([]byte, error) {
	c.params, c.rails = params, rails
	return c.listen()
}

// Widen is [btl.Widener.Widen].
func (c *Connector) Widen() ([]byte, error) {
	if filter := interfacesParam.Get(c.params); c.distributed || filter.Names != nil || filter.Exclude {
		return c.Record(), nil
	}
	c.distributed = true
	return c.listen()
}

// Forget is [btl.Forgetter.Forget].
func (c *Connector) Forget(peer btl.Name) {
	c.redialers.Delete(peer)
	c.inner.Forget(peer)
}

func (c *Connector) listen() ([]byte, error) {
	var listeners []net.Listener
	err := ListenWith(c.params, c.distributed, c.logger, func(at netip.AddrPort) error {
		listener, err := ListenTCP(at.String())
		if err == nil {
			listeners = append(listeners, listener)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	published := Record{Rails: c.rails, stack: c.stack}
	for _, listener := range listeners {
		address := addressOf(listener.Addr())
		published.Addresses = append(published.Addresses, address)
		if !address.Addr().IsLoopback() {
			c.exposed.Store(true)
		}
	}
	c.record.Store(new(published.Encode()))
	for _, listener := range listeners {
		c.inner.Serve(listener)
	}
	return c.Record(), nil
}

// Record returns what Listen or Widen last did.
func (c *Connector) Record() []byte { return *c.record.Load() }

// Connect is [oob.Connector.Connect] to the addresses in a peer's record.
func (c *Connector) Connect(ctx context.Context, id oob.ConnID, r Record) error {
	// Even with nowhere to dial, the peer may have dialled this process.
	addresses, unusable := c.rank(r)
	var candidates []oob.Candidate
	for _, address := range addresses {
		candidates = append(candidates, candidate(address))
	}
	return withReason(c.inner.Connect(ctx, id, candidates), unusable)
}

// withReason adds to the error of a Connect why it had nowhere to dial.
func withReason(err, unusable error) error {
	if err != nil && unusable != nil {
		return fmt.Errorf("%w: %w", err, unusable)
	}
	return err
}

// Dial is Connect for a client of a server, which rides out a fault of less than the timeout. A server that has gone is not
// waited for.
func (c *Connector) Dial(ctx context.Context, server btl.Name, r Record) error {
	return oob.Persist(ctx, c.timeout, func() error { return c.Connect(ctx, oob.ConnID{Peer: server}, r) }, func(err error) bool {
		return errors.Is(err, btl.ErrGone) || errors.Is(err, btl.ErrInapplicable) || errors.Is(err, secure.ErrWrongSecret)
	})
}

// Close is [oob.Connector.Close].
func (c *Connector) Close() { c.inner.Close() }
