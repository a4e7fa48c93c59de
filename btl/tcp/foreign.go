package tcp

import (
	"context"
	"net"

	"github.com/volley/volley/btl"
	"github.com/volley/volley/internal/oob"
	"github.com/volley/volley/internal/sys"
)

// JoinForeign implements oob.Joiner, on any stream socket. The server says "ready" under TLS, and items follow.
func (t *transport) JoinForeign(_ context.Context, f oob.Foreign) error {
	fd, err := sys.DupSocket(f.Conn.Conn)
	if err != nil {
		return err
	}
	l := &link{poller: &t.poller, fd: fd, foreign: true, hostWatch: oob.NewHostWatch(f.Conn.Conn, t.host.Timeout)}
	_, l.onPath = f.Conn.Conn.(*net.UnixConn)
	if f.Encrypt {
		l.tls = f.Conn.TLS
	}
	h := &handshake{transport: t, conn: f.Conn, dialed: f.Client, link: l}
	if f.Client {
		if err := h.awaitReady(); err != nil {
			sys.Close(fd)
			return err
		}
	}
	f.Conn.Close()
	t.host.Do(func() { err = h.attach(func() (btl.Sink, error) { return f.Attach(l) }) })
	return err
}

// checkGoodbyes ends the foreign links whose peers' kernels have their goodbyes, since those peers may be stopped. It reports whether
// any is left to wait for.
func (p *poller) checkGoodbyes() (again bool) {
	for _, l := range p.links {
		switch {
		case !l.foreign || l.state != draining:
		case l.allAcknowledged():
			l.close(nil)
		default:
			again = true
		}
	}
	return again
}
