// Package secure is volley's use of TLS 1.3. Unless a user brings certificates, nobody vouches for one. Instead the two ends prove a secret over
// the session's exported keying material, which differs on the two sides of a relay that can read the traffic.
package secure

import (
	"cmp"
	"crypto/ed25519"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"sync"
)

// A Role is an end of a session.
type Role byte

// The client speaks first.
const (
	Client Role = 'c'
	Server Role = 's'
)

// A Key is a key pair, which is made on first use. It is safe for concurrent use.
type Key struct {
	// Protocols is set before that, if at all. The two ends must then agree on one, by ALPN.
	Protocols []string
	// Seed is too. Processes that have the same one have the same key. Without one, the key never leaves memory.
	Seed *Seed

	once   sync.Once
	public Fingerprint
	config *tls.Config
	err    error
}

// A Seed is a private key, as RFC 8032 defines it.
type Seed [ed25519.SeedSize]byte

// NewSeed returns a random seed.
func NewSeed() *Seed {
	seed := new(Seed)
	rand.Read(seed[:])
	return seed
}

// Fingerprint returns what the other end of a session sees as its Peer.
func (k *Key) Fingerprint() Fingerprint {
	k.once.Do(k.generate)
	return k.public
}

func (k *Key) generate() {
	private := ed25519.NewKeyFromSeed(cmp.Or(k.Seed, NewSeed())[:])
	encoded, _ := x509.MarshalPKIXPublicKey(private.Public()) // it knows this kind
	k.public = sha256.Sum256(encoded)
	var certificate []byte
	certificate, k.err = x509.CreateCertificate(rand.Reader, &x509.Certificate{}, &x509.Certificate{}, private.Public(), private)
	k.config = &tls.Config{
		MinVersion:         tls.VersionTLS13,
		Certificates:       []tls.Certificate{{Certificate: [][]byte{certificate}, PrivateKey: private}},
		InsecureSkipVerify: true,
		NextProtos:         k.Protocols,
		ClientAuth:         tls.RequireAnyClientCert,
		// A job may make thousands of connections at once. The hybrid with ML-KEM is slower, and its hello needs two packets.
		CurvePreferences:            []tls.CurveID{tls.X25519},
		SessionTicketsDisabled:      true,
		DynamicRecordSizingDisabled: true,
	}
}

// A Binding is known to the two ends of one connection, and is never the same for two.
type Binding [32]byte

// A Proof shows that its maker has a secret. It is good for one connection and one role.
type Proof [sha256.Size]byte

// ErrWrongSecret says that a proof was not the expected one.
var ErrWrongSecret = errors.New("the two ends have different secrets")

// Prove returns the proof that an end sends. It also vouches for claim.
func (b Binding) Prove(secret []byte, by Role, claim []byte) Proof {
	mac := hmac.New(sha256.New, secret)
	mac.Write([]byte{byte(by)})
	mac.Write(b[:])
	mac.Write(claim)
	return Proof(mac.Sum(nil))
}

// Verify reports whether Prove made p.
func (b Binding) Verify(p Proof, secret []byte, by Role, claim []byte) bool {
	want := b.Prove(secret, by, claim)
	return hmac.Equal(p[:], want[:])
}
