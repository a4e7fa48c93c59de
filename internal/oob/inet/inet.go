// Package inet makes encrypted TCP connections between the processes of a job: it picks the
// addresses to listen on, publishes them, and ranks a peer's. The tcp transport sends its frames
// over these connections, and the verbs transport sets its links up through them.
package inet

import (
	"cmp"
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

// A Connector is an [oob.Connector] over TCP.
type Connector struct {
	inner       *oob.Connector
	service     string
	stack       sys.StackID
	timeout     time.Duration
	distributed bool
	logger      *slog.Logger
	redialers   sync.Map // the latest for each peer
	hosts       sync.Map // for each stack, the address that the latest connection to it took

	// From Listen on.
	params param.Values
	rails  int
	record atomic.Pointer[Record]
}

// NewConnector returns a connector that listens nowhere yet. It fills in what host says of config.
func NewConnector(host btl.Host, config oob.Config) *Connector {
	config.Self, config.Secret, config.Logger, config.Timeout, config.Heartbeats = host.Self, host.Secret, host.Logger, host.Timeout, host.Heartbeats
	logger, join := cmp.Or(host.Logger, slog.New(slog.DiscardHandler)), config.Join
	config.Join = func(ctx context.Context, conn *oob.Conn, id oob.ConnID, dialed bool) error {
		logger.Debug("volley: connected", "service", config.Service, "peer", id.Peer, "rail", id.Rail, "local", conn.LocalAddr(), "remote", conn.RemoteAddr())
		return join(ctx, conn, id, dialed)
	}
	return &Connector{
		inner: oob.NewConnector(config), service: config.Service, stack: sys.OwnStackID(), timeout: host.Timeout, distributed: host.Distributed, logger: logger,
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
	if _, set := filterOf(c.params); c.distributed || set {
		return c.Record(), nil
	}
	c.distributed = true
	return c.listen()
}

// Forget is [btl.Forgetter.Forget].
func (c *Connector) Forget(peer btl.Name) {
	if last, ok := c.redialers.LoadAndDelete(peer); ok {
		c.hosts.Delete(last.(*Redialer).record.stack)
	}
	c.inner.Forget(peer)
}

// listen keeps the listeners that it has, since the job's own ranks know those.
func (c *Connector) listen() ([]byte, error) {
	var listeners []net.Listener
	earlier, published := c.listening(), Record{Rails: c.rails, stack: c.stack}
	err := listenEach(c.params, c.distributed, c.logger, func(at Address) error {
		if i := indexOf(earlier, at.Addr()); i >= 0 {
			published.Addresses = append(published.Addresses, earlier[i])
			return nil
		}
		listener, err := ListenTCP(at.String())
		if err == nil {
			at.AddrPort = addressOf(listener.Addr())
			listeners, published.Addresses = append(listeners, listener), append(published.Addresses, at)
			c.logger.Debug("volley: listening", "service", c.service, "address", at, "named", at.named, "speed", at.speed)
		}
		return err
	})
	if err != nil {
		for _, listener := range listeners {
			listener.Close()
		}
		return nil, err
	}
	c.record.Store(&published)
	for _, listener := range listeners {
		c.inner.Serve(listener)
	}
	return c.Record(), nil
}

// Record returns what Listen or Widen last did.
func (c *Connector) Record() []byte { return c.record.Load().Encode() }

func (c *Connector) listening() []Address {
	if r := c.record.Load(); r != nil {
		return r.Addresses
	}
	return nil
}

// Connect is [oob.Connector.Connect] to the addresses in a peer's record.
func (c *Connector) Connect(ctx context.Context, id oob.ConnID, r Record) error {
	// Even with nowhere to dial, the peer may have dialled this process.
	paths, unusable := c.rank(r)
	return withReason(c.inner.Connect(ctx, id, c.candidates(id, r.stack, paths)), unusable)
}

// candidates is candidatesOf for a new link, which goes by the connections that were made before it.
func (c *Connector) candidates(id oob.ConnID, stack sys.StackID, paths []path) []oob.Candidate {
	candidates := candidatesOf(paths)
	for i := range candidates {
		candidates[i].Local = stack == c.stack
	}
	// A better network that is down is waited for once for each host, and not for each rank. It keeps its head start.
	if used, ok := c.hosts.Load(stack); ok {
		if i := indexOfPath(paths, used.(netip.Addr)); i >= 0 {
			candidates[i].Tier = 0
		}
	}
	// Data is striped evenly, so a further rail belongs on the network that the last one took.
	if last, ok := c.redialers.Load(id.Peer); ok && id.Rail > 0 {
		if i := indexOfPath(paths, last.(*Redialer).used); i >= 0 {
			candidates[i].Tier = -1
			moveTo(candidates, i, 0)
		}
	}
	return candidates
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
