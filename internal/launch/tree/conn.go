package tree

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"syscall"
	"time"

	"github.com/volley/volley/internal/core"
	"github.com/volley/volley/internal/oob"
	"github.com/volley/volley/internal/oob/inet"
	"github.com/volley/volley/internal/param"
	"github.com/volley/volley/internal/secure"
	"github.com/volley/volley/internal/sys"
)

const (
	dialTimeout = 2 * time.Second        // for TCP's handshake, in one attempt
	dialStagger = 100 * time.Millisecond // between a router's addresses
)

var errStranger = errors.New("another process answers there")

// A conn is a link's connection. Each end has proved that it has the key which the other expects.
type conn struct {
	*secure.Conn
	socket *net.TCPConn
}

// Close ends only this direction. To close the socket while data arrives would reset it, and lose what was written last.
func (c conn) Close() error { return c.socket.CloseWrite() }

func handshake(socket net.Conn, key *secure.Key, role secure.Role, peer []byte) (*secure.Conn, error) {
	session, err := key.Handshake(socket, role)
	if err == nil && !bytes.Equal(session.Peer[:], peer) {
		return nil, errStranger
	}
	return session, err
}

// isGone reports whether a dial's error shows that the router is not at that address.
func isGone(err error) bool {
	return errors.Is(err, syscall.ECONNREFUSED) || errors.Is(err, errStranger)
}

// dial tries all of a router's addresses, the nearest first, and records in c the one that works. The error is final if
// the router is gone from the proven address, or from all.
func (c *contact) dial(ctx context.Context, key *secure.Key) (_ conn, final bool, err error) {
	stack := sys.OwnStackID()
	addresses, err := inet.Nearest(c.Addresses, bytes.Equal(c.Stack, stack[:]))
	if err != nil {
		return conn{}, false, err
	}
	type result struct {
		conn
		address netip.AddrPort
		err     error
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	results, chosen, proven := make(chan result), make(chan struct{}), c.Proven
	defer close(chosen)
	for i, address := range addresses {
		go func() {
			if address != proven {
				core.Pause(ctx, time.Duration(i)*dialStagger)
			}
			made, err := dialOne(ctx, address, key, c.Key)
			select {
			case results <- result{made, address, err}:
			case <-chosen:
				if err == nil {
					made.socket.Close()
				}
			}
		}()
	}
	final, err = true, fmt.Errorf("none of %v leads there; see tcp_if", c.Addresses)
	for i := range addresses {
		r := <-results
		switch {
		case r.err == nil:
			c.Proven = r.address
			return r.conn, false, nil
		case r.address == proven && isGone(r.err):
			return conn{}, true, r.err
		case i == 0:
			err = r.err
		}
		final = final && isGone(r.err)
	}
	return conn{}, final, err
}

func dialOne(ctx context.Context, address netip.AddrPort, key *secure.Key, peer []byte) (c conn, err error) {
	dialer := net.Dialer{Timeout: dialTimeout}
	socket, err := dialer.DialContext(ctx, "tcp", address.String())
	if err != nil {
		return conn{}, err
	}
	c.socket = socket.(*net.TCPConn)
	err = oob.WithContext(ctx, socket, func() (err error) {
		c.Conn, err = handshake(socket, key, secure.Client, peer)
		return err
	})
	if err != nil {
		socket.Close()
		return conn{}, fmt.Errorf("greeting %v: %w", address, err)
	}
	return c, nil
}

// A listener is where a router waits for its parents.
type listener struct {
	key     secure.Key
	sockets []net.Listener
	contact contact
	stop    context.CancelFunc
}

// listen calls serve, on a new goroutine, with each connection from a parent.
func listen(t ticket, serve func(*secure.Conn, net.Conn)) (*listener, error) {
	params, _, err := param.Resolve(param.FromEnviron(t.Params)...)
	if err != nil {
		return nil, err
	}
	l, quiet := &listener{}, slog.New(slog.DiscardHandler)
	err = inet.ListenWith(params, true, quiet, func(at netip.AddrPort) error {
		if len(l.sockets) == maxAddresses {
			return nil
		}
		socket, err := inet.ListenTCP(at.String())
		if err == nil {
			l.sockets = append(l.sockets, socket)
			l.contact.Addresses = append(l.contact.Addresses, netip.AddrPortFrom(at.Addr(), socket.Addr().(*net.TCPAddr).AddrPort().Port()))
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	key, stack := l.key.Fingerprint(), sys.OwnStackID()
	l.contact.Key, l.contact.Stack = key[:], stack[:]
	var ctx context.Context
	ctx, l.stop = context.WithCancel(context.Background())
	for _, socket := range l.sockets {
		go oob.ServeForeign(ctx, socket, quiet, func(_ context.Context, caller net.Conn) error {
			session, err := handshake(caller, &l.key, secure.Server, t.Parent)
			if err != nil {
				return errors.Join(err, caller.Close())
			}
			go serve(session, caller)
			return nil
		})
	}
	return l, nil
}

// close stops listening. Connections that were accepted go on.
func (l *listener) close() {
	l.stop()
	for _, socket := range l.sockets {
		socket.Close()
	}
}
