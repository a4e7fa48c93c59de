package service

import (
	"bytes"
	"crypto/tls"

	"github.com/volley/volley/internal/core"
	"github.com/volley/volley/internal/secure"
	"github.com/volley/volley/service/internal/wire"
)

// An Option applies to a server or a client.
type Option func(*options)

type options struct {
	secret     []byte
	tls        *tls.Config
	maxMessage int
	err        error // of a bad one
}

// WithSecret has both ends prove secret, which has at least 16 bytes. An address with a port needs this or WithTLS, at both
// ends. A path needs neither: it is made with mode 0600 unless there is one of them, and its permissions decide.
func WithSecret(secret []byte) Option {
	secret = bytes.Clone(secret)
	return func(o *options) {
		o.secret = secret
		if len(secret) < secure.MinSecret {
			o.err = core.Invalidf("WithSecret: a secret has at least %d bytes, not %d", secure.MinSecret, len(secret))
		}
	}
}

// WithTLS uses certificates in place of a secret. A server's config must verify its clients. Between hosts it
// implies encrypt=on.
func WithTLS(config *tls.Config) Option {
	return func(o *options) {
		if config == nil {
			o.err = core.Invalidf("WithTLS: the config is nil")
			return
		}
		o.tls = restrictTLS(config)
	}
}

// WithMaxMessage limits the requests or replies that this end accepts. The default is 64 MiB, and none has 2 GiB or more.
func WithMaxMessage(bytes int) Option {
	return func(o *options) {
		o.maxMessage = min(bytes, wire.MaxMessage)
		if bytes < 0 {
			o.err = core.Invalidf("WithMaxMessage: %d is negative", bytes)
		}
	}
}

func newOptions(opts []Option) options {
	o := options{maxMessage: 64 << 20}
	for _, opt := range opts {
		opt(&o)
	}
	return o
}

func (o *options) authenticates() bool { return o.secret != nil || o.tls != nil }

// restrictTLS returns a copy for TLS 1.3 that sends nothing of its own once the handshake is over, and negotiates no other protocol.
func restrictTLS(config *tls.Config) *tls.Config {
	config = config.Clone()
	config.MinVersion, config.NextProtos, config.SessionTicketsDisabled, config.DynamicRecordSizingDisabled = tls.VersionTLS13, wire.Protocols, true, true
	if choose, verifies := config.GetConfigForClient, verifiesClients(config); choose != nil {
		config.GetConfigForClient = func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
			switch chosen, err := choose(hello); {
			case err != nil || chosen == nil && verifies:
				return nil, err
			case chosen == nil || !verifiesClients(chosen):
				return nil, errUnverified
			default:
				return restrictTLS(chosen), nil
			}
		}
	}
	return config
}

var errUnverified = core.Invalidf("WithTLS: a server's config must verify its clients, as with tls.RequireAndVerifyClientCert")

func verifiesClients(c *tls.Config) bool {
	return c.ClientAuth == tls.RequireAndVerifyClientCert ||
		c.ClientAuth == tls.RequireAnyClientCert && (c.VerifyPeerCertificate != nil || c.VerifyConnection != nil)
}

// checkServerTLS leaves a config that is chosen for each client to restrictTLS.
func checkServerTLS(c *tls.Config) error {
	switch {
	case c == nil || c.GetConfigForClient != nil:
	case !verifiesClients(c):
		return errUnverified
	case len(c.Certificates) == 0 && c.GetCertificate == nil:
		return core.Invalidf("WithTLS: the server's config has no certificate")
	}
	return nil
}
