package dpm

import (
	"context"
	"crypto/rand"
	"encoding/base64"
	"encoding/binary"
	"fmt"
	mathrand "math/rand/v2"
	"net"
	"strings"
	"sync"

	"github.com/volley/volley/btl"
	"github.com/volley/volley/internal/core"
	"github.com/volley/volley/internal/oob"
	"github.com/volley/volley/internal/oob/inet"
)

// An address is a prefix, and then in URL-safe base 64: | id: 8 bytes | secret: 32 | the connector's record |
type address struct {
	id     uint64
	secret [32]byte
	record []byte
}

const addressPrefix = "volley-port:"

func (a address) encode() string {
	b := append(binary.LittleEndian.AppendUint64(nil, a.id), a.secret[:]...)
	return addressPrefix + base64.RawURLEncoding.EncodeToString(append(b, a.record...))
}

// errBadAddress quotes nothing, since a damaged address may still hold the secret.
var errBadAddress = core.Invalidf("that is not a port's address, or not all of one")

func parseAddress(text string) (a address, connector inet.Record, err error) {
	const head = 8 + len(a.secret)
	text, found := strings.CutPrefix(strings.TrimSpace(text), addressPrefix)
	if !found || len(text) > base64.RawURLEncoding.EncodedLen(head+btl.MaxRecord) {
		return a, connector, errBadAddress
	}
	b, err := base64.RawURLEncoding.DecodeString(text)
	if err != nil || len(b) < head {
		return a, connector, errBadAddress
	}
	a = address{binary.LittleEndian.Uint64(b), [32]byte(b[8:]), b[head:]}
	connector, err = inet.ParseRecord(a.record)
	if err != nil {
		return a, connector, errBadAddress
	}
	return a, connector, nil
}

func (s *Service) connector(self uint64, secret []byte, remote bool, join func(net.Conn, oob.ConnID)) *inet.Connector {
	host := btl.Host{Self: core.Name{Job: self}, Logger: s.Logger, Timeout: s.Timeout, Distributed: remote}
	return inet.NewConnectorWithSecret(host, "port", secret, join)
}

// backlog is how many clients may wait at a port. Further ones are refused.
const backlog = 1024

// A Port accepts clients that prove they know its secret, and queues them for Accept.
type Port struct {
	Address    string
	service    *Service
	connector  *inet.Connector
	open       context.Context // ends with Close
	markClosed context.CancelFunc

	mu      sync.Mutex
	clients chan net.Conn // closed with the port
}

// OpenPort listens on loopback, and for other hosts too if remote is set.
func (s *Service) OpenPort(remote bool) (*Port, error) {
	p, a := &Port{service: s, clients: make(chan net.Conn, backlog)}, address{id: mathrand.Uint64()}
	p.open, p.markClosed = context.WithCancel(context.Background())
	rand.Read(a.secret[:])
	p.connector = s.connector(a.id, a.secret[:], remote, func(conn net.Conn, id oob.ConnID) {
		p.connector.Forget(id.Peer)
		p.queue(conn)
	})
	var err error
	a.record, err = p.connector.Listen(s.Params, 1)
	if err != nil {
		p.connector.Close()
		return nil, fmt.Errorf("%w: %w", core.ErrUnreachable, err)
	}
	p.Address = a.encode()
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		p.connector.Close()
		return nil, core.ErrClosed
	}
	s.ports[p] = true
	return p, nil
}

func (p *Port) queue(conn net.Conn) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.open.Err() != nil || len(p.clients) == backlog {
		conn.Close()
	} else {
		p.clients <- conn
	}
}

// Close stops listening, and disconnects the queued clients. It may be called again.
func (p *Port) Close() {
	p.connector.Close()
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.open.Err() != nil {
		return
	}
	p.markClosed()
	close(p.clients)
	for conn := range p.clients {
		conn.Close()
	}
	p.service.mu.Lock()
	defer p.service.mu.Unlock()
	delete(p.service.ports, p)
}

func (s *Service) dial(ctx context.Context, text string) (conn net.Conn, err error) {
	a, record, err := parseAddress(text)
	if err != nil {
		return nil, err
	}
	connector := s.connector(mathrand.Uint64(), a.secret[:], false, func(joined net.Conn, _ oob.ConnID) { conn = joined })
	defer connector.Close()
	if err := connector.Dial(ctx, core.Name{Job: a.id}, record); err != nil {
		return nil, fmt.Errorf("%w: the port: %v", core.ErrUnreachable, err) //nolint:errorlint // a socket's errors are no part of the API
	}
	return conn, nil
}
