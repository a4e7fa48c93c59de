package service

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"io"
	"net"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/volley/volley/internal/secure"
	"github.com/volley/volley/service/internal/wire"
)

// newCertificate returns one that signs itself, for localhost, and a pool that trusts it.
func newCertificate(t *testing.T) ([]tls.Certificate, *x509.CertPool) {
	public, private, err := ed25519.GenerateKey(nil)
	require.NoError(t, err)
	template := &x509.Certificate{DNSNames: []string{"localhost"}, NotAfter: time.Now().Add(time.Hour), IsCA: true, BasicConstraintsValid: true}
	der, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	require.NoError(t, err)
	parsed, err := x509.ParseCertificate(der)
	require.NoError(t, err)
	pool := x509.NewCertPool()
	pool.AddCert(parsed)
	return []tls.Certificate{{Certificate: [][]byte{der}, PrivateKey: private}}, pool
}

func TestWhoIsLetIn(t *testing.T) {
	ours, ourPool := newCertificate(t)
	theirs, theirPool := newCertificate(t)
	strict := &tls.Config{Certificates: ours, ClientCAs: ourPool, ClientAuth: tls.RequireAndVerifyClientCert, NextProtos: []string{"h2"}}
	choosing := func(c *tls.Config) Option {
		return WithTLS(&tls.Config{GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) { return c, nil }})
	}
	certified := WithTLS(&tls.Config{Certificates: ours, RootCAs: ourPool})
	for name, c := range map[string]struct {
		server, client Option
		admitted       bool
	}{
		"the same secret":          {secret, secret, true},
		"another secret":           {secret, WithSecret([]byte("0123456789abcdeF")), false},
		"certificates":             {WithTLS(strict), certified, true},
		"a stranger's certificate": {WithTLS(strict), WithTLS(&tls.Config{Certificates: theirs, RootCAs: ourPool}), false},
		"no certificate":           {WithTLS(strict), WithTLS(&tls.Config{RootCAs: ourPool}), false},
		"an unknown server":        {WithTLS(strict), WithTLS(&tls.Config{Certificates: ours, RootCAs: theirPool}), false},
		"a secret for TLS":         {WithTLS(strict), secret, false},
		"TLS for a secret":         {secret, certified, false},
		"a chosen config":          {choosing(strict), certified, true},
		"a lax chosen config":      {choosing(&tls.Config{Certificates: ours, ClientAuth: tls.RequireAnyClientCert}), certified, false},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, transports()[len(transports())-1], c.server)
			r.address = "localhost:0"
			r.listen(r.server)
			client, err := Dial(r.ctx, r.calling, r.address, c.client)
			if c.admitted {
				require.NoError(t, err)
				r.echoes(client, 100<<10)
			} else {
				isOpError(t, err, ErrRefused)
				assert.Empty(t, r.serving.Stats().Servers[0].Clients)
			}
		})
	}
}

func TestASecretAtOneEndOfAPathIsRefused(t *testing.T) {
	for _, opts := range [][2][]Option{{{secret}, nil}, {nil, {secret}}} {
		r := onOne(t, opts[0]...)
		r.listen(r.server)
		_, err := Dial(r.ctx, r.calling, r.address, opts[1]...)
		isOpError(t, err, ErrRefused)
	}
}

func TestAServersConfigMustVerifyItsClients(t *testing.T) {
	r := onOne(t)
	certificates, _ := newCertificate(t)
	for _, auth := range []tls.ClientAuthType{tls.NoClientCert, tls.RequestClientCert, tls.RequireAnyClientCert, tls.VerifyClientCertIfGiven} {
		_, err := NewServer(r.serving, WithTLS(&tls.Config{Certificates: certificates, ClientAuth: auth})).Listen("localhost:0")
		isOpError(t, err, errUnverified)
	}
}

func TestAnotherProtocolIsRefused(t *testing.T) {
	r := onOne(t, secret)
	silent := httptest.NewUnstartedServer(nil) // it takes any protocol, and waits for a line
	silent.TLS = &tls.Config{NextProtos: []string{}}
	silent.StartTLS()
	for _, web := range []*httptest.Server{httptest.NewServer(nil), httptest.NewTLSServer(nil), silent} {
		defer web.Close()
		_, err := Dial(r.ctx, r.calling, web.Listener.Addr().String(), secret)
		isOpError(t, err, ErrRefused)
	}
}

// A later build speaks several versions, and must find that this one speaks the first.
func TestTheEndsAgreeOnAVersion(t *testing.T) {
	r := onOne(t)
	r.listen(r.server)
	for lowest, want := range map[uint16]wire.Verdict{1: wire.Accepted, 2: wire.NoVersion} {
		socket, err := net.Dial("unix", strings.TrimPrefix(r.address, pathPrefix))
		require.NoError(t, err)
		defer socket.Close()
		var later end
		later.init(r.calling, nil)
		conn, err := later.secure(socket, secure.Client)
		require.NoError(t, err)
		require.NoError(t, wire.Write(conn, wire.Hello{Magic: wire.Magic, Lowest: lowest, Highest: 3, Proof: later.prove(conn, secure.Client)}))
		welcome, err := wire.Read[wire.Welcome](conn)
		require.NoError(t, err)
		assert.Equal(t, wire.Welcome{Magic: wire.Magic, Version: 1, Verdict: want, Proof: later.prove(conn, secure.Server)}, welcome)
	}
}

func TestATransportThatFailsIsLeftOutForThatServerOnly(t *testing.T) {
	all := wire.Terms{Transports: wire.Shm | wire.TCP}
	one, another := wire.Offer{Terms: all, Server: wire.ID{1}}, wire.Offer{Terms: all, Server: wire.ID{2}}
	var failed joinError
	failed.note(&joinError{one.Server, wire.Shm, io.EOF})
	assert.Equal(t, wire.TCP, failed.leftFor(one, all))
	assert.Equal(t, all.Transports, failed.leftFor(another, all))
	failed.note(&joinError{one.Server, wire.Shm, io.EOF})
	failed.note(&joinError{one.Server, wire.TCP, io.EOF})
	assert.Equal(t, all.Transports, failed.leftFor(one, all))
}
