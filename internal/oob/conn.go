package oob

import (
	"crypto/rand"
	"crypto/tls"
	"errors"
	"io"
	"net"

	"github.com/volley/volley/internal/secure"
)

// A Conn is a connection whose Read and Write go through TLS, unless it is a Unix socket within a job. Its other methods are the socket's.
type Conn struct {
	net.Conn
	TLS *secure.Conn // nil for such a socket

	// Resumed says that this end has joined an earlier epoch of the ConnID.
	Resumed bool

	binding secure.Binding
}

func (c *Conn) Read(b []byte) (int, error) {
	if c.TLS == nil {
		return c.Conn.Read(b)
	}
	return c.TLS.Read(b)
}

func (c *Conn) Write(b []byte) (int, error) {
	if c.TLS == nil {
		return c.Conn.Write(b)
	}
	return c.TLS.Write(b)
}

// bind gives the two ends something to prove the secret over. Nobody can watch a Unix socket, so there a random number from
// the listener does.
func (c *Connector) bind(socket net.Conn, role secure.Role) (*Conn, error) {
	conn := &Conn{Conn: socket}
	if _, local := socket.(*net.UnixConn); local && role == secure.Server {
		rand.Read(conn.binding[:])
		return conn, send(socket, conn.binding)
	} else if local {
		_, err := io.ReadFull(socket, conn.binding[:])
		return conn, err
	}
	var err error
	conn.TLS, err = c.key.Handshake(socket, role)
	if header, ok := errors.AsType[tls.RecordHeaderError](err); ok && header.Conn != nil { // it does not speak TLS at all
		return nil, errForeign
	} else if err != nil { // which damage on the way could cause
		return nil, err
	}
	conn.binding = conn.TLS.Binding
	return conn, nil
}

// StaysOnHost reports whether no packet of conn leaves this host: it is over loopback, or has one address at both ends.
func StaysOnHost(conn net.Conn) bool {
	return IsLocal(conn) || conn.RemoteAddr().(*net.TCPAddr).IP.Equal(conn.LocalAddr().(*net.TCPAddr).IP)
}

// IsLocal reports whether conn is a Unix socket, or over loopback.
func IsLocal(conn net.Conn) bool {
	address, overTCP := conn.RemoteAddr().(*net.TCPAddr)
	return !overTCP || address.IP.IsLoopback()
}
