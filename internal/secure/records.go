package secure

import (
	"encoding/binary"
	"errors"
	"net"
	"sync"
)

const (
	// recordHeader is a record's type, version and length (RFC 8446, 5.1).
	recordHeader = 5
	// longestHandshake bounds the memory that a stranger can take. Volley's own needs under 1 KiB.
	longestHandshake = 16 << 10
	// longestChains does the same where users have certificates of their own.
	longestChains = 128 << 10
	unlimited     = -1
)

var errLongHandshake = errors.New("the handshake is too long")

// errStarved is temporary, so crypto/tls keeps what it has of a record, and goes on at the next Read.
var errStarved net.Error = starved{}

type starved struct{}

func (starved) Error() string   { return "no input yet" }
func (starved) Timeout() bool   { return false }
func (starved) Temporary() bool { return true }

// records is the connection that crypto/tls sees. Its reads stop at the end of each record, since crypto/tls would otherwise
// read ahead into a buffer that nobody else can see.
type records struct {
	net.Conn
	allowance int // of bytes that may yet be read

	header  [recordHeader]byte
	got     int // of the header
	missing int // of the body

	fed   bool
	input []byte

	mu         sync.Mutex // a reader may write an alert
	sealing    bool
	collecting bool // Seal is at work
	output     []byte
}

func (r *records) Read(b []byte) (n int, err error) {
	switch {
	case r.fed && len(r.input) == 0:
		return 0, errStarved
	case r.fed:
		n = r.pass(r.input[:min(len(b), len(r.input))])
		copy(b, r.input[:n])
		r.input = r.input[n:]
		return n, nil
	case r.allowance == 0:
		return 0, errLongHandshake
	}
	n, err = r.Conn.Read(b[:min(len(b), max(recordHeader-r.got, r.missing))])
	if r.allowance != unlimited {
		r.allowance = max(r.allowance-n, 0)
	}
	return r.pass(b[:n]), err
}

// pass moves over those of the next bytes that belong to the current record, and returns their number.
func (r *records) pass(next []byte) int {
	ofHeader := copy(r.header[r.got:], next)
	r.got += ofHeader
	if r.got < recordHeader {
		return ofHeader
	}
	if ofHeader > 0 {
		r.missing = int(binary.BigEndian.Uint16(r.header[3:]))
	}
	ofBody := min(r.missing, len(next)-ofHeader)
	r.missing -= ofBody
	if r.missing == 0 {
		r.got = 0
	}
	return ofHeader + ofBody
}

func (r *records) Write(b []byte) (int, error) {
	r.mu.Lock()
	if !r.sealing && !r.fed {
		r.mu.Unlock()
		return r.Conn.Write(b)
	}
	if r.collecting { // else it answers a request to update keys, which only an impostor makes, and would pile up
		r.output = append(r.output, b...)
	}
	r.mu.Unlock()
	return len(b), nil
}

func (r *records) swapOutput(next []byte) (last []byte) {
	r.mu.Lock()
	last, r.output, r.sealing, r.collecting = r.output, next, true, !r.collecting
	r.mu.Unlock()
	return last
}
