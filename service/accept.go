package service

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"

	"github.com/volley/volley"
	"github.com/volley/volley/bml"
	"github.com/volley/volley/btl"
	"github.com/volley/volley/internal/core"
	"github.com/volley/volley/internal/oob"
	"github.com/volley/volley/internal/secure"
	"github.com/volley/volley/internal/sys"
	"github.com/volley/volley/service/internal/wire"
)

var errNoProtocol = errors.New("the other end does not speak the service protocol")

// answer takes a connection through the handshake, without the lock.
func (s *Server) answer(ctx context.Context, socket net.Conn) error {
	defer socket.Close()
	conn, err := s.secure(socket, secure.Server)
	if err != nil {
		return err
	}
	offer := wire.Offer{Terms: s.terms(socket), Server: s.id, Window: uint64(s.window)}
	if err := s.welcome(conn, offer); err != nil {
		return err
	}
	request, err := wire.Read[wire.Request](conn)
	if err != nil {
		return err
	}
	agreed := wire.Agree(offer.Terms, request.Terms)
	if agreed.Transport == 0 {
		return wire.ErrCorrupt // the client knew that
	}
	s.engine.Lock()
	verdict := s.judge(request)
	s.engine.Unlock()
	if err := wire.Write(conn, verdict); err != nil || verdict != wire.Accepted {
		return cmp.Or(err, refusals[verdict])
	}
	from := describePeer(socket)
	return s.join(ctx, conn, secure.Server, agreed, func(carrier bml.Carrier) (btl.Sink, error) {
		return s.attach(carrier, request, agreed, from)
	})
}

// welcome tells a client without the secret nothing that depends on it.
func (s *Server) welcome(conn *oob.Conn, offer wire.Offer) error {
	hello, err := wire.Read[wire.Hello](conn)
	welcome := wire.Welcome{Magic: wire.Magic, Version: wire.Version}
	switch {
	case err != nil:
		return err
	case hello.Magic != wire.Magic:
		return errNoProtocol
	case !s.verify(conn, hello.Proof, secure.Client):
		welcome.Verdict = wire.WrongSecret
	case hello.Lowest > wire.Version || hello.Highest < wire.Version:
		welcome.Verdict, welcome.Proof = wire.NoVersion, s.prove(conn, secure.Server)
	default:
		welcome.Verdict, welcome.Proof = wire.Accepted, s.prove(conn, secure.Server)
		return wire.Write(conn, welcome, offer)
	}
	return cmp.Or(wire.Write(conn, welcome), refusals[welcome.Verdict])
}

var refusals = map[wire.Verdict]error{
	wire.WrongSecret:    secure.ErrWrongSecret,
	wire.NoVersion:      errors.New("the two ends share no version of the protocol"),
	wire.Full:           fmt.Errorf("the server has its limit of %d clients", maxClients),
	wire.UnknownSession: errors.New("the server does not know this client"),
}

func (s *Server) judge(request wire.Request) wire.Verdict {
	switch c := s.conns[request.Session]; {
	case request.Epoch > 0 && (c == nil || c.link.Ended()), request.Epoch == 0 && c != nil:
		return wire.UnknownSession
	case request.Epoch == 0 && len(s.conns) >= s.maxClients:
		return wire.Full
	}
	return wire.Accepted
}

func (s *Server) attach(carrier bml.Carrier, request wire.Request, agreed wire.Agreement, from string) (btl.Sink, error) {
	if verdict := s.judge(request); verdict != wire.Accepted {
		return nil, refusals[verdict]
	}
	if agreed.Mended || request.Epoch > 0 {
		carrier.Redial = s.expectClient
		carrier.Grace = returnTime + oob.CheckPeriod(s.links.Timeout) // a client may learn of a break only by its next probe
	}
	switch {
	case request.Epoch > 0:
		return s.conns[request.Session].resume(carrier, request.Epoch)
	case s.phase != serving:
		return nil, volley.ErrClosed
	}
	c := &serverConn{server: s, session: request.Session}
	c.values = context.WithValue(context.Background(), core.CallerKey{}, streamAddr(from))
	c.ctx, c.cancel = context.WithCancel(c.values)
	c.unreserved = s.window
	s.conns[c.session] = c
	return c.open(&s.end, carrier, c, request.Terms, agreed, from), nil
}

// expectClient stands for a redial, which only a client makes. It takes the lock.
func (s *Server) expectClient(context.Context) error {
	s.engine.Lock()
	defer s.engine.Unlock()
	if s.phase != serving {
		return oob.Mark(errors.New("the server no longer listens"), btl.ErrGone)
	}
	return errors.New("the client has not come back")
}

// describePeer names a client. One that comes by a path has no address, but has a process.
func describePeer(socket net.Conn) string {
	if path, isPath := socket.(*net.UnixConn); isPath {
		return sys.DescribePeer(path)
	}
	return socket.RemoteAddr().String()
}
