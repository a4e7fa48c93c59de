package oob

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"syscall"

	"github.com/volley/volley/internal/core"
)

// The handshake. Every message has a fixed size, and numbers are little-endian.
//
//	dialer                                 listener
//	preamble, hello              ->
//	                             <-        preamble, reply ("later")... while its job is forming
//	                             <-        reply (a nonce, or "no": that is not me)
//	reply (the dialer's proof)   ->
//	                             <-        reply (the listener's proof, or "no": wrong secret)
//	"yes", to claim the slot     ->
//	                             <-        "yes" to grant it, or "no"
//
// A listener that is out of descriptors says "exhausted" in place of the nonce or the grant.
//
// A proof is an HMAC of the prover's role, the hello and the listener's nonce. The dialer goes first, so that one
// without the secret learns nothing that depends on it.

// A preamble has the same layout in every wire version.
type preamble struct {
	Magic   [8]byte
	Version uint32
}

var ourPreamble = preamble{[8]byte{0x89, 'v', 'o', 'l', 'l', 'e', 'y', 0}, core.WireVersion}

type token = [sha256.Size]byte

type wireName struct {
	Job  uint64
	Rank uint32
}

type hello struct {
	Service  token // a hash of its name
	From, To wireName
	Rail     uint32
	Nonce    token
}

type reply struct {
	Answer byte
	Token  token
}

// Answers, and the roles that keep one end's proof from serving as the other's.
const (
	yes, no                  byte = 'y', 'n'
	later, exhausted         byte = 'w', 'x'
	dialerRole, listenerRole byte = 'd', 'l'
)

var (
	errForeign     = errors.New("the other end is not volley")
	errOtherName   = errors.New("the call reached another process or service than it was meant for")
	errWrongSecret = errors.New("the two ends have different secrets")
	errExhausted   = fmt.Errorf("the peer is out of descriptors (ulimit -n): %w", syscall.EMFILE)
)

// IsWrongSecret reports whether Connect failed because the two ends have different secrets.
func IsWrongSecret(err error) bool { return errors.Is(err, errWrongSecret) }

func toWire(n core.Name) wireName { return wireName{n.Job, uint32(n.Rank)} }

func serviceToken(service string) token { return sha256.Sum256([]byte(service)) }

func newNonce() (nonce token) {
	rand.Read(nonce[:])
	return nonce
}

// encode joins fixed-size values.
func encode(values ...any) (message []byte) {
	for _, value := range values {
		message, _ = binary.Append(message, binary.LittleEndian, value) // fails only for other types
	}
	return message
}

func send(w io.Writer, values ...any) error {
	_, err := w.Write(encode(values...))
	return err
}

// receive reads exactly one fixed-size value.
func receive[T any](r io.Reader) (value T, err error) {
	err = binary.Read(r, binary.LittleEndian, &value)
	return value, err
}

func (p preamble) check() error {
	switch {
	case p.Magic != ourPreamble.Magic:
		return errForeign
	case p.Version != ourPreamble.Version:
		return fmt.Errorf("the other end has wire version %d, and this one %d", p.Version, ourPreamble.Version)
	}
	return nil
}

func prove(secret []byte, role byte, h hello, nonce token) reply {
	mac := hmac.New(sha256.New, secret)
	mac.Write(encode(ourPreamble, role, h, nonce))
	return reply{yes, token(mac.Sum(nil))}
}

func (r reply) matches(want reply) bool {
	return r.Answer == want.Answer && hmac.Equal(r.Token[:], want.Token[:])
}
