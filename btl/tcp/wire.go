package tcp

import (
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/volley/volley/btl"
)

// A connection carries items, each of which begins with a little-endian 32-bit prefix:
//
//	 31    29 28           21 20            0
//	|  kind  | stream header |      size     |
//
//	frame:   prefix | size bytes
//	burst:   a frame, whose sender may hold the next until it is acknowledged; never on a foreign link
//	stream:  prefix | header | size bytes
//	goodbye: prefix, and nothing ever after
type prefix uint32

type kind uint8

const (
	frameKind kind = iota + 1
	streamKind
	goodbyeKind
	burstKind
)

const (
	prefixSize  = 4
	headerShift = 21
	kindShift   = 29

	eagerLimit = 64 << 10
	maxFrame   = eagerLimit + 512 // with room for the headers of several frames that the library has packed into one
)

var (
	goodbye    = newPrefix(goodbyeKind, 0, 0).append(nil)
	errCorrupt = errors.New("the peer sent a corrupt frame")
)

func newPrefix(k kind, headerSize, size int) prefix {
	return prefix(k)<<kindShift | prefix(headerSize)<<headerShift | prefix(size)
}

func (p prefix) kind() kind      { return kind(p >> kindShift) }
func (p prefix) headerSize() int { return int(p % (1 << kindShift) >> headerShift) }
func (p prefix) size() int       { return int(p % (1 << headerShift)) }

func (p prefix) append(b []byte) []byte { return binary.LittleEndian.AppendUint32(b, uint32(p)) }

// parsePrefix reads the first prefixSize bytes of b, and checks every field.
func parsePrefix(b []byte) (prefix, error) {
	p := prefix(binary.LittleEndian.Uint32(b))
	var valid bool
	switch p.kind() {
	case frameKind, burstKind:
		valid = p.headerSize() == 0 && p.size() >= 1 && p.size() <= maxFrame
	case streamKind:
		valid = p.headerSize() <= btl.MaxHeader && p.size() >= 1 && p.size() <= btl.MaxStream
	case goodbyeKind:
		valid = p.headerSize() == 0 && p.size() == 0
	}
	if !valid {
		return 0, fmt.Errorf("%w: prefix %#08x", errCorrupt, uint32(p))
	}
	return p, nil
}
