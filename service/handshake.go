package service

import (
	"context"
	"net"
	"sync"

	"github.com/volley/volley"
	"github.com/volley/volley/bml"
	"github.com/volley/volley/btl"
	"github.com/volley/volley/internal/core"
	"github.com/volley/volley/internal/oob"
	"github.com/volley/volley/internal/progress"
	"github.com/volley/volley/internal/secure"
	"github.com/volley/volley/internal/sys"
	"github.com/volley/volley/service/internal/wire"
)

// An end is what a server and a client have in common. Its methods need no lock.
type end struct {
	options
	links  *bml.BML
	engine *progress.Engine
	key    secure.Key

	relayWarning sync.Once
}

func (e *end) init(p *volley.Process, opts []Option) {
	e.options, e.links = newOptions(opts), linksOf(p)
	e.engine, e.key.Protocols = e.links.Engine, wire.Protocols
}

// transports returns those of the Process that a service can use.
func (e *end) transports() (set wire.Transport) {
	for t, name := range wire.Names {
		if e.links.Joiner(name) != nil {
			set |= t
		}
	}
	return set
}

func (e *end) checkTransports() error {
	if e.transports() == 0 {
		return core.Invalidf("a service needs shm, verbs or tcp, and this process has none of them; see the parameter btl")
	}
	return nil
}

func (e *end) secure(socket net.Conn, role secure.Role) (conn *oob.Conn, err error) {
	conn = &oob.Conn{Conn: socket}
	if e.tls == nil {
		conn.TLS, err = e.key.Handshake(socket, role)
	} else {
		conn.TLS, err = secure.Handshake(socket, role, e.tls)
	}
	return conn, err
}

func (e *end) prove(conn *oob.Conn, by secure.Role) secure.Proof {
	return conn.TLS.Binding.Prove(e.secret, by, wire.Magic[:])
}

func (e *end) verify(conn *oob.Conn, proof secure.Proof, by secure.Role) bool {
	return conn.TLS.Binding.Verify(proof, e.secret, by, wire.Magic[:])
}

func (e *end) terms(socket net.Conn) wire.Terms {
	t := wire.Terms{
		Transports: e.transports(), Socket: wire.OffHost, Policy: e.links.Encrypt, Certified: e.tls != nil,
		MaxMessage: uint32(e.maxMessage), Stack: sys.OwnStackID(),
	}
	if _, isPath := socket.(*net.UnixConn); isPath {
		t.Socket = wire.Path
	} else if oob.StaysOnHost(socket) {
		t.Socket = wire.OnHost
	}
	return t
}

// join has the agreed transport make a link. It calls attach with the lock held.
func (e *end) join(ctx context.Context, conn *oob.Conn, role secure.Role, agreed wire.Agreement, attach func(bml.Carrier) (btl.Sink, error)) error {
	name := agreed.Transport.String()
	return e.links.Joiner(name).JoinForeign(ctx, oob.Foreign{
		Conn: conn, Client: role == secure.Client, Encrypt: agreed.Encrypted,
		Attach: func(link btl.Link) (btl.Sink, error) { return attach(bml.Carrier{Link: link, Transport: name}) },
	})
}

func (e *end) warnOfRelay(topic string, cause error) {
	e.relayWarning.Do(func() {
		e.links.Logger.Warn("volley: a topic's log cannot be shared, so its messages are copied", "topic", topic, "reason", cause)
	})
}
