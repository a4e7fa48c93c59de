package oob

import (
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"syscall"

	"github.com/volley/volley/internal/core"
	"github.com/volley/volley/internal/secure"
)

// What follows the TLS handshake. Every message has a fixed size, and numbers are little-endian.
//
//	dialer                                 listener
//	preamble, hello, proof       ->
//	                             <-        preamble, reply ("later")... while its job is forming
//	                             <-        reply ("yes" and its proof, or why not)
//	"yes", to claim the slot     ->
//	                             <-        "yes" to grant it, "no" or "exhausted"
//
// Both proofs cover the hello. The dialer goes first, so that one without the secret learns nothing that depends on it.

// A preamble has the same layout in every wire version.
type preamble struct {
	Magic   [8]byte
	Version uint32
}

var ourPreamble = preamble{[8]byte{0x89, 'v', 'o', 'l', 'l', 'e', 'y', 0}, core.WireVersion}

type wireName struct {
	Job  uint64
	Rank uint32
}

type hello struct {
	Service     [sha256.Size]byte // a hash of its name
	From, To    wireName
	Rail, Epoch uint32
	Nonce       [16]byte // the dialer's share in what makes the proofs fresh, where there is no TLS
}

type reply struct {
	Answer byte
	Proof  secure.Proof
	Epoch  uint32 // the listener's latest, which a dialer that is behind skips to
}

// The answers.
const (
	yes, no          byte = 'y', 'n'
	later, exhausted byte = 'w', 'x'
	wrongSecret      byte = 's'
)

var (
	errForeign   = errors.New("the other end is not volley")
	errOtherName = errors.New("the call reached another process or service than it was meant for")
	errExhausted = fmt.Errorf("the peer is out of descriptors (ulimit -n): %w", syscall.EMFILE)
)

func toWire(n core.Name) wireName { return wireName{n.Job, uint32(n.Rank)} }

func (h hello) connID() ConnID {
	return ConnID{core.Name{Job: h.From.Job, Rank: int(h.From.Rank)}, int(h.Rail), h.Epoch}
}

func hashService(service string) [sha256.Size]byte { return sha256.Sum256([]byte(service)) }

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
