package secure

import (
	"crypto/sha256"
	"crypto/tls"
	"errors"
	"net"
)

// A record holds up to RecordPayload bytes, and is RecordOverhead longer than those.
const (
	RecordPayload  = 16 << 10
	RecordOverhead = 22
)

// A Conn is a TLS session. At first it reads and writes its socket, and blocks as that does. An owner that moves the
// bytes itself uses Seal in place of Write, and then may also Feed it before each Read. Neither can be undone.
//
// A Conn never takes a byte beyond the record that it is reading. So the two ends can also agree to go on in clear.
type Conn struct {
	// Binding is the session's exported keying material.
	Binding Binding
	// Peer identifies the Key of the other end.
	Peer Fingerprint

	tls     *tls.Conn
	records records
	filled  bool // the last Read may have left a part of its record
}

// A Fingerprint is the hash of a public key.
type Fingerprint [sha256.Size]byte

// Handshake makes a session, whose other end is a stranger until it has proved a secret.
func (k *Key) Handshake(socket net.Conn, role Role) (*Conn, error) {
	k.once.Do(k.generate)
	if k.err != nil {
		return nil, k.err
	}
	return handshake(socket, role, k.config, longestHandshake)
}

// Handshake makes a session with a user's certificates. Both ends must present one.
func Handshake(socket net.Conn, role Role, config *tls.Config) (*Conn, error) {
	return handshake(socket, role, config, longestChains)
}

var (
	errNoCertificate = errors.New("the other end has no certificate")
	errNoProtocol    = errors.New("the other end speaks another protocol")
)

func handshake(socket net.Conn, role Role, config *tls.Config, allowance int) (*Conn, error) {
	c := &Conn{records: records{Conn: socket, allowance: allowance}}
	if role == Client {
		c.tls = tls.Client(&c.records, config)
	} else {
		c.tls = tls.Server(&c.records, config)
	}
	if err := c.tls.Handshake(); err != nil {
		return nil, err
	}
	c.records.allowance = unlimited
	state := c.tls.ConnectionState()
	if len(state.PeerCertificates) == 0 {
		return nil, errNoCertificate
	}
	if config.NextProtos != nil && state.NegotiatedProtocol == "" {
		return nil, errNoProtocol
	}
	c.Peer = sha256.Sum256(state.PeerCertificates[0].RawSubjectPublicKeyInfo)
	exported, err := state.ExportKeyingMaterial("EXPORTER-Channel-Binding", nil, len(c.Binding)) // RFC 9266
	copy(c.Binding[:], exported)
	return c, err
}

func (c *Conn) Write(b []byte) (int, error) { return c.tls.Write(b) }

// Read returns no more than one record holds. After Feed it never blocks, and returns 0 and no error if no record is whole.
func (c *Conn) Read(b []byte) (int, error) {
	n, err := c.tls.Read(b)
	c.filled = n == len(b)
	if errors.Is(err, errStarved) {
		return n, nil
	}
	return n, err
}

// Feed lends the connection bytes that have arrived, until Pending is false.
func (c *Conn) Feed(arrived []byte) { c.records.input, c.records.fed, c.filled = arrived, true, false }

// Pending reports whether Read may have more to give from what was fed.
func (c *Conn) Pending() bool { return len(c.records.input) > 0 || c.filled }

// Seal appends to dst the records that carry plain. They must be sent in the order of the calls, which must not overlap.
func (c *Conn) Seal(dst, plain []byte) ([]byte, error) {
	c.records.swapOutput(dst)
	_, err := c.tls.Write(plain)
	return c.records.swapOutput(nil), err
}
