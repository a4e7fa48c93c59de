// Package wire lays out ob1's frames. Integers are little-endian. The package is volley's own, and may
// change.
//
// A frame that starts a message has an envelope. The link says who sent it.
//
//	          0      1       4         12        20        28         36
//	Eager     | kind | tag   | context | payload...
//	Sync      | kind | tag   | context | send    | payload...
//	Long      | kind | tag   | context | length  | ^length |
//	Announce  | kind | tag   | context | length  | ^length | send     | key...
//
// The other frames refer to a message by the ids of its send and its receive.
//
//	          0      1         9         17        25
//	More      | kind | payload...
//	Bounce    | kind | length  | offset  |
//	Accept    | kind | length  | send    | receive |
//	Data      | kind | receive | offset  | payload...
//	Supply    | kind | send    | payload...
//	Finish    | kind | send    |                          (also Withdraw, Withdrawn and Revoked)
//	Credit    | kind | length  |
//
// A message's length comes with its complement because a receiver may allocate that much.
package wire

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math/bits"

	"github.com/volley/volley/bml"
	"github.com/volley/volley/internal/core"
)

// A Kind says what a frame is for. Its top bits are ob1's mark in the BML.
type Kind uint8

// The kinds of frame.
const (
	Eager     Kind = Kind(bml.OB1) + iota // a whole message
	Sync                                  // a whole message, whose sender waits for Finish
	Long                                  // a message that follows at once, in More frames
	Announce                              // a message that waits at its sender, for Accept or Finish
	More                                  // the next part of a Long message
	Accept                                // send me this many bytes of it, in Data frames
	Data                                  // a part of an accepted message
	Finish                                // I have matched it, and need nothing more from you
	Withdraw                              // drop it, if it has not matched
	Withdrawn                             // I have dropped it
	Revoked                               // I have dropped it, because its communicator is revoked
	Credit                                // you may send this much more unasked
	Bounce                                // More, for a part that lies in a bounce buffer of the link
	Supply                                // the whole payload of an announced message, paid for with credit; its sender waits for an answer as before
	kinds
)

// Sizes of headers.
const (
	EnvelopeSize = 12
	SyncSize     = EnvelopeSize + 8
	MoreSize     = 1
	DataSize     = 17
	MaxSize      = EnvelopeSize + 24
)

// MaxLength bounds lengths and offsets. No address space holds a longer message.
const MaxLength = 1 << 47

// A Header is the start of a frame. Fields that its kind lacks are zero.
type Header struct {
	Kind           Kind
	Tag            int
	Context        uint64
	Length, Offset int
	Send, Receive  uint64
}

type field uint8

const (
	envelope field = 1 << iota
	length
	check
	send
	receive
	offset
	payload
)

// layouts gives each kind's fields, which come in the order of their declaration.
var layouts = [kinds]field{
	Eager:     envelope | payload,
	Sync:      envelope | send | payload,
	Long:      envelope | length | check,
	Announce:  envelope | length | check | send | payload,
	More:      payload,
	Bounce:    length | offset,
	Accept:    length | send | receive,
	Data:      receive | offset | payload,
	Finish:    send,
	Withdraw:  send,
	Withdrawn: send,
	Revoked:   send,
	Credit:    length,
	Supply:    send | payload,
}

var le = binary.LittleEndian

// PutEager writes the header of an Eager frame. It is the quick form of Append.
func PutEager(b *[EnvelopeSize]byte, tag int, context uint64) {
	le.PutUint32(b[:], uint32(Eager)|uint32(tag)<<8)
	le.PutUint64(b[4:], context)
}

// ParseEager reads the header of a sound Eager frame. It is the quick form of Parse.
func ParseEager(frame []byte) (tag int, context uint64, ok bool) { return parseEnvelope(frame, Eager) }

// ParseSync reads the header of a sound Sync frame, or returns a send of 0.
func ParseSync(frame []byte) (tag int, context, send uint64) {
	tag, context, ok := parseEnvelope(frame, Sync)
	if !ok || len(frame) < SyncSize {
		return 0, 0, 0
	}
	return tag, context, le.Uint64(frame[EnvelopeSize:])
}

func parseEnvelope(frame []byte, kind Kind) (tag int, context uint64, ok bool) {
	if len(frame) < EnvelopeSize {
		return 0, 0, false
	}
	word := le.Uint32(frame)
	return int(word >> 8), le.Uint64(frame[4:]), Kind(word) == kind && word>>8 <= core.MaxTag
}

// ParseMore returns the payload of a More frame. It is the quick form of Parse.
func ParseMore(frame []byte) (payload []byte, ok bool) {
	if len(frame) == 0 || Kind(frame[0]) != More {
		return nil, false
	}
	return frame[MoreSize:], true
}

// Append appends the header to b.
func (h *Header) Append(b []byte) []byte {
	layout := layouts[h.Kind]
	if layout&envelope != 0 {
		b = le.AppendUint64(le.AppendUint32(b, uint32(h.Kind)|uint32(h.Tag)<<8), h.Context)
	} else {
		b = append(b, byte(h.Kind))
	}
	if layout&length != 0 {
		b = le.AppendUint64(b, uint64(h.Length))
	}
	if layout&check != 0 {
		b = le.AppendUint64(b, ^uint64(h.Length))
	}
	if layout&send != 0 {
		b = le.AppendUint64(b, h.Send)
	}
	if layout&receive != 0 {
		b = le.AppendUint64(b, h.Receive)
	}
	if layout&offset != 0 {
		b = le.AppendUint64(b, uint64(h.Offset))
	}
	return b
}

var errShort = errors.New("frame shorter than its header")

// Parse reads a frame's header into h, which is zero, and returns the rest.
func (h *Header) Parse(frame []byte) (rest []byte, err error) {
	if len(frame) == 0 {
		return nil, errShort
	}
	h.Kind, rest = Kind(frame[0]), frame[1:]
	if h.Kind < Eager || h.Kind >= kinds {
		return nil, fmt.Errorf("frame of unknown kind %d", h.Kind)
	}
	layout := layouts[h.Kind]
	if layout&envelope != 0 {
		if len(frame) < EnvelopeSize {
			return nil, errShort
		}
		h.Tag, h.Context, rest = int(le.Uint32(frame)>>8), le.Uint64(frame[4:]), frame[EnvelopeSize:]
	}
	if len(rest) < 8*bits.OnesCount8(uint8(layout&^(envelope|payload))) {
		return nil, errShort
	}
	next := func(f field) (word uint64) {
		if layout&f != 0 {
			word, rest = le.Uint64(rest), rest[8:]
		}
		return word
	}
	size, complement := next(length), next(check)
	h.Send, h.Receive = next(send), next(receive)
	at := next(offset)
	h.Length, h.Offset = int(size), int(at)
	switch {
	case h.Tag > core.MaxTag:
		return nil, fmt.Errorf("frame with tag %d", h.Tag)
	case size > MaxLength || at > MaxLength || layout&check != 0 && complement != ^size:
		return nil, errors.New("frame with a damaged length or offset")
	case layout&payload == 0 && len(rest) != 0:
		return nil, errors.New("frame longer than its kind allows")
	}
	return rest, nil
}
