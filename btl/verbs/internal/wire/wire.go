// Package wire has the verbs transport's byte layouts. Numbers are little-endian.
package wire

import (
	"encoding/binary"
	"errors"

	"github.com/volley/volley/btl"
)

var le = binary.LittleEndian

// ErrCorrupt says that the peer sent what no version of this protocol does.
var ErrCorrupt = errors.New("the peer broke the verbs protocol")

// A Kind says what a SEND holds. All but a Notice cost a credit.
type Kind uint8

// The kinds of SEND.
const (
	Update Kind = iota // nothing but its Immediate
	Frame
	Offered // a Piece, to be read from the sender's memory
	Copied  // a Piece, and then its bytes
)

// An Immediate is the immediate data of a SEND. It carries the credits and acknowledgements that the sender owes.
//
//	credits (16 bits) | offered pieces that have been read (8) | kind (8)
type Immediate uint32

// NewImmediate packs the fields.
func NewImmediate(kind Kind, credits, pieces int) Immediate {
	return Immediate(credits<<16|pieces<<8) | Immediate(kind)
}

// Kind may be none of the known ones.
func (i Immediate) Kind() Kind { return Kind(i) }

// Credits is how many more messages the peer has room for.
func (i Immediate) Credits() int { return int(i >> 16) }

// Pieces is how many more offered pieces the peer has finished with.
func (i Immediate) Pieces() int { return int(uint8(i >> 8)) }

// A Piece is the next part of a stream. Only an offered one has an address and a key.
//
//	total (4) | length (4) | address (8) | key (4) | header's length (1) | header
type Piece struct {
	Total, Length int // of the stream, and of this part
	Address       uint64
	Key           uint32
	Header        Header
}

// MaxPieceSize is the most that Append adds.
const MaxPieceSize = pieceHeadSize + btl.MaxHeader

const pieceHeadSize = 21

// A Header is a copy of a stream's header.
type Header struct {
	length uint8
	bytes  [btl.MaxHeader]byte
}

// Set copies b.
func (h *Header) Set(b []byte) { h.length = uint8(copy(h.bytes[:], b)) }

// Bytes returns the header itself.
func (h *Header) Bytes() []byte { return h.bytes[:h.length] }

// Append adds the piece to b.
func (p *Piece) Append(b []byte) []byte {
	b = le.AppendUint32(le.AppendUint32(b, uint32(p.Total)), uint32(p.Length))
	b = le.AppendUint32(le.AppendUint64(b, p.Address), p.Key)
	return append(append(b, p.Header.length), p.Header.Bytes()...)
}

// Parse reads a SEND of the kind Offered or Copied, and returns the bytes of a copied piece.
func (p *Piece) Parse(kind Kind, b []byte) (data []byte, err error) {
	if len(b) < pieceHeadSize {
		return nil, ErrCorrupt
	}
	*p = Piece{Total: int(le.Uint32(b)), Length: int(le.Uint32(b[4:])), Address: le.Uint64(b[8:]), Key: le.Uint32(b[16:])}
	headerSize, rest, dataSize := int(b[20]), b[pieceHeadSize:], 0
	if kind == Copied {
		dataSize = p.Length
	}
	if p.Length < 1 || p.Length > p.Total || p.Total > btl.MaxStream || headerSize > btl.MaxHeader || len(rest) != headerSize+dataSize {
		return nil, ErrCorrupt
	}
	p.Header.Set(rest[:headerSize])
	return rest[headerSize:], nil
}

// GoodbyeSize is that of all that the side channel carries once a link is up: the number of
// messages, updates apart, that a process sent before it shut the link down.
const GoodbyeSize = 8

// Goodbye encodes that number.
func Goodbye(sent uint64) []byte { return le.AppendUint64(nil, sent) }

// ParseGoodbye undoes Goodbye.
func ParseGoodbye(b [GoodbyeSize]byte) (sent uint64) { return le.Uint64(b[:]) }
