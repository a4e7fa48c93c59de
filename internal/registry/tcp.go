package registry

import (
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"log/slog"
	mathrand "math/rand/v2"
	"net"
	"sync"
	"time"

	"github.com/volley/volley/btl"
	"github.com/volley/volley/internal/core"
	"github.com/volley/volley/internal/oob"
	"github.com/volley/volley/internal/oob/inet"
	"github.com/volley/volley/internal/param"
)

// listenerName is every listener's name in the handshake. Listeners differ only in their secrets.
var listenerName core.Name

// Network says how to use TCP.
type Network struct {
	Params  param.Values  // for tcp_if
	Timeout time.Duration // after which a host that does not answer is lost
	Logger  *slog.Logger
}

func (n Network) connector(self core.Name, secret []byte, remote bool, join func(net.Conn, oob.ConnID)) *inet.Connector {
	// A server that is stopped is not waited for. A connection to it that exists is kept, and so are its names.
	host := btl.Host{Self: self, Logger: n.Logger, Timeout: n.Timeout, Heartbeats: true, Distributed: remote}
	return inet.NewConnectorWithSecret(host, "registry", secret, join)
}

func (n Network) dial(ctx context.Context, u URI) (conn io.ReadWriteCloser, err error) {
	self := core.Name{Job: mathrand.Uint64(), Rank: 1}
	connector := n.connector(self, u.secret, false, func(joined net.Conn, _ oob.ConnID) { conn = joined })
	defer connector.Close()
	err = connector.Dial(ctx, listenerName, u.record)
	return conn, err
}

// Connect dials a server, and returns a hub that leads to it.
func (n Network) Connect(ctx context.Context, u URI) (*Hub, error) {
	conn, err := n.dial(ctx, u)
	if err != nil {
		return nil, fmt.Errorf("cannot reach the registry server: %w", err)
	}
	h := newRemoteHub("the registry server at "+u.String(), func(context.Context) (io.ReadWriteCloser, error) { return conn, nil })
	h.up.(*remote).begin()
	return h, nil
}

// A Listener serves a hub to each client that proves it knows the secret.
type Listener struct {
	URI        URI
	connector  *inet.Connector
	disconnect context.CancelFunc
	clients    sync.WaitGroup
}

// Listen offers a hub to other processes: on loopback, or to other hosts too if remote.
func (n Network) Listen(h *Hub, remote bool) (*Listener, error) {
	open, disconnect := context.WithCancel(context.Background())
	l := &Listener{URI: URI{secret: make([]byte, secretSize)}, disconnect: disconnect}
	rand.Read(l.URI.secret)
	l.connector = n.connector(listenerName, l.URI.secret, remote, func(conn net.Conn, id oob.ConnID) {
		l.connector.Forget(id.Peer)
		l.clients.Go(func() {
			defer context.AfterFunc(open, func() { conn.Close() })()
			h.Serve(conn)
		})
	})
	record, err := l.connector.Listen(n.Params, 1)
	if err == nil {
		l.URI.record, err = inet.ParseRecord(record)
	}
	if err != nil {
		l.Close()
		return nil, err
	}
	return l, nil
}

// Close stops listening, and disconnects every client.
func (l *Listener) Close() {
	l.connector.Close()
	l.disconnect()
	l.clients.Wait()
}
