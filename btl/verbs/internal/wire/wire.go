// Package wire has the verbs transport's byte layouts. Numbers are little-endian.
//
// Those that a foreign link uses are part of the service protocol, and must never change. TestServiceProtocolVersion1 has them.
package wire

import (
	"encoding/binary"
	"errors"

	"github.com/volley/volley/btl"
)

var le = binary.LittleEndian

// ErrCorrupt says that the peer sent what no version of this protocol does.
var ErrCorrupt = errors.New("the peer broke the verbs protocol")

// A Kind says what a SEND holds. All but an Update cost a credit.
type Kind uint8

// The kinds of SEND.
const (
	Update Kind = iota // nothing but its Immediate
	Frame
	Offered // a Head, of a stream that is to be read from the sender's memory
	Copied  // a Head, and then the stream's first bytes
	More    // the next bytes of a copied stream
)

// An Immediate is the immediate data of a SEND. It carries the credits and acknowledgements that the sender owes.
//
//	credits (16 bits) | offered streams that have been read (8) | kind (8)
type Immediate uint32

// NewImmediate packs the fields.
func NewImmediate(kind Kind, credits, read int) Immediate {
	return Immediate(credits<<16|read<<8) | Immediate(kind)
}

// Kind may be none of the known ones.
func (i Immediate) Kind() Kind { return Kind(i) }

// Credits is how many more messages the peer has room for.
func (i Immediate) Credits() int { return int(i >> 16) }

// Read is how many more offered streams the peer has finished with.
func (i Immediate) Read() int { return int(uint8(i >> 8)) }

// A Head begins a stream. Only an offered one has an address and a key.
//
//	length (4) | address (8) | key (4) | header's length (1) | header
type Head struct {
	Length  int
	Address uint64
	Key     uint32
	Header  Header
}

// MaxHeadSize is the most that Append adds.
const MaxHeadSize = fixedHeadSize + btl.MaxHeader

const fixedHeadSize = 17

// A Header is a copy of a stream's header.
type Header struct {
	length uint8
	bytes  [btl.MaxHeader]byte
}

// Set copies b.
func (h *Header) Set(b []byte) { h.length = uint8(copy(h.bytes[:], b)) }

// Bytes returns the header itself.
func (h *Header) Bytes() []byte { return h.bytes[:h.length] }

// Append adds the head to b.
func (h *Head) Append(b []byte) []byte {
	b = le.AppendUint32(le.AppendUint64(le.AppendUint32(b, uint32(h.Length)), h.Address), h.Key)
	return append(append(b, h.Header.length), h.Header.Bytes()...)
}

// Parse reads a SEND of the kind Offered or Copied, and returns the bytes that follow the head.
func (h *Head) Parse(kind Kind, b []byte) (data []byte, err error) {
	if len(b) < fixedHeadSize {
		return nil, ErrCorrupt
	}
	*h = Head{Length: int(le.Uint32(b)), Address: le.Uint64(b[4:]), Key: le.Uint32(b[12:])}
	headerSize, rest := int(b[16]), b[fixedHeadSize:]
	if h.Length < 1 || h.Length > btl.MaxStream || headerSize > min(btl.MaxHeader, len(rest)) {
		return nil, ErrCorrupt
	}
	h.Header.Set(rest[:headerSize])
	data = rest[headerSize:]
	if len(data) > h.Length || (len(data) > 0) != (kind == Copied) {
		return nil, ErrCorrupt
	}
	return data, nil
}

// GoodbyeSize is that of all that the side channel carries once a link is up: the number of
// messages, updates apart, that a process sent before it shut the link down.
const GoodbyeSize = 8

// Goodbye encodes that number.
func Goodbye(sent uint64) []byte { return le.AppendUint64(nil, sent) }

// ParseGoodbye undoes Goodbye.
func ParseGoodbye(b [GoodbyeSize]byte) (sent uint64) { return le.Uint64(b[:]) }
