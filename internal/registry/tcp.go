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

// listenerName stands for every listener in the handshake. The secret tells them apart.
var listenerName core.Name

// Network says how to use TCP.
type Network struct {
	Params  param.Values  // for tcp_if
	Timeout time.Duration // after which a host that does not answer is lost
	Logger  *slog.Logger
}

func (n Network) station(self core.Name, secret []byte, remote bool, join func(net.Conn, oob.ConnID)) *inet.Connector {
	host := btl.Host{
		Self: self, Logger: n.Logger, Timeout: n.Timeout, Distributed: remote,
		Secret: func(context.Context, uint64) ([]byte, error) { return secret, nil },
	}
	return inet.NewConnector(host, "registry", func(_ context.Context, conn net.Conn, line oob.ConnID, _ bool) error {
		watchHost(conn.(*net.TCPConn), n.Timeout)
		join(conn, line)
		return nil
	})
}

// watchHost breaks a connection whose other host is lost. A peer that is only stopped
// keeps its names. A connection that cannot be tuned works all the same.
func watchHost(conn *net.TCPConn, timeout time.Duration) {
	const probes = 4
	pause := max(timeout/(probes+1), time.Second)
	_ = conn.SetKeepAliveConfig(net.KeepAliveConfig{Enable: true, Idle: pause, Interval: pause, Count: probes})
	if raw, err := conn.SyscallConn(); err == nil {
		limitRetransmission(conn, raw, max(timeout, time.Second))
	}
}

func (n Network) dial(ctx context.Context, u URI) (conn io.ReadWriteCloser, err error) {
	ctx, cancel := context.WithTimeoutCause(ctx, n.Timeout, fmt.Errorf("no answer in %v (failure_timeout)", n.Timeout))
	defer cancel()
	self := core.Name{Job: mathrand.Uint64(), Rank: 1}
	station := n.station(self, u.secret, false, func(joined net.Conn, _ oob.ConnID) { conn = joined })
	defer station.Close()
	err = station.Connect(ctx, oob.ConnID{Peer: listenerName}, u.record)
	return conn, err
}

// Connect returns a hub whose registry is the server's, once that has answered.
func (n Network) Connect(ctx context.Context, u URI) (*Hub, error) {
	conn, err := n.dial(ctx, u)
	if err != nil {
		return nil, fmt.Errorf("cannot reach the registry server: %w", err)
	}
	h := newRemoteHub("the registry server at "+u.String(), func(context.Context) (io.ReadWriteCloser, error) { return conn, nil })
	h.up.(*remote).begin()
	return h, nil
}

// A Listener makes a branch of each caller that proves its secret.
type Listener struct {
	URI     URI
	station *inet.Connector
	hangUp  context.CancelFunc
	callers sync.WaitGroup
}

// Listen offers a hub to other processes: on loopback, or to other hosts too if remote.
func (n Network) Listen(h *Hub, remote bool) (*Listener, error) {
	open, hangUp := context.WithCancel(context.Background())
	l := &Listener{URI: URI{secret: make([]byte, secretSize)}, hangUp: hangUp}
	rand.Read(l.URI.secret)
	l.station = n.station(listenerName, l.URI.secret, remote, func(conn net.Conn, line oob.ConnID) {
		l.station.Forget(line.Peer)
		l.callers.Go(func() {
			defer context.AfterFunc(open, func() { conn.Close() })()
			h.Serve(conn)
		})
	})
	record, err := l.station.Listen(n.Params, 1)
	if err == nil {
		l.URI.record, err = inet.ParseRecord(record)
	}
	if err != nil {
		l.Close()
		return nil, err
	}
	return l, nil
}

// Close stops listening, and hangs up on every caller.
func (l *Listener) Close() {
	l.station.Close()
	l.hangUp()
	l.callers.Wait()
}
