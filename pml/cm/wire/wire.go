// Package wire lays out cm's match bits, headers and notices. Integers are little-endian. The package is
// volley's own, and may change.
//
// Neither a name nor a context fits in the match bits, and a hash of one could collide. So the bits hold
// short numbers that the two ends have told each other: the receiver's for the sender, and the sender's
// for the context, its channel.
//
//	        top                           24       23     0
//	Short   | 0 | sender | channel         | headed | tag |
//	Piece   | 1 | ticket                                  |
//
// A short message is all payload unless it is headed. Those on channel 0 are headed, and are cm's own.
//
//	        0      1      9        17      25
//	Header  | kind | send | length | value | payload...
package wire

import (
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/volley/volley/internal/core"
)

// The fields that every Layout has in the same place.
const (
	TagMask      = core.MaxTag
	Headed       = TagMask + 1
	channelShift = 24
)

// A Layout divides a transport's match bits.
type Layout struct {
	Piece             uint64 // the top bit
	Senders, Channels int    // numbers are below these
	senderShift       int
}

// NewLayout returns the layout for a count of bits.
func NewLayout(bits int) Layout {
	spare := bits - channelShift - 1
	sender := spare * 9 / 16
	return Layout{Piece: 1 << (bits - 1), Senders: 1 << sender, Channels: 1 << (spare - sender), senderShift: bits - 1 - sender}
}

// Short returns the bits of a message that has tag 0 and no header.
func (l *Layout) Short(sender, channel int) uint64 {
	return uint64(sender)<<l.senderShift | uint64(channel)<<channelShift
}

// Split undoes Short.
func (l *Layout) Split(bits uint64) (sender, channel int) {
	return int(bits>>l.senderShift) & (l.Senders - 1), int(bits>>channelShift) & (l.Channels - 1)
}

// A Kind says what a header is for.
type Kind uint8

// The kinds. Up to Copy they start a message, and the rest travel on channel 0.
const (
	Plain      Kind = iota // a whole message, which has no header
	Sync                   // a whole message, whose sender waits for Finish
	Announce               // Length bytes wait at the sender, for Accept or Finish
	Copy                   // the same, but paid for with credit: fetch them now
	Greet                  // the first thing that the transport carries
	Bind                   // the channel Length stands for the context Value
	Release                // I will match nothing more on the channel Length, so you may bind it again
	Accept                 // send the last Length bytes that I need, with the ticket Value
	AcceptPart             // the same, but I will ask for more
	Redirect               // send the pieces that I ask for from now on to the address in the payload
	Sent                   // the piece with the ticket Value has left a buffer that was still the send's
	Receipt                // I hold the first Value pieces for which you have said Sent
	Finish                 // I have matched it, and need nothing more from you
	Withdraw               // drop it, if it has not matched
	Withdrawn              // I have dropped it
	Revoked                // I have dropped it, because its communicator is revoked
	Credit                 // you may send Length more bytes unasked
	Marker                 // a notice waits for this
	Flush                  // tell me once you hold all that I have sent
	Flushed                // I do
	kinds
)

// StartsMessage reports whether k belongs on a channel other than 0.
func (k Kind) StartsMessage() bool { return k <= Copy }

// HeaderSize is the size of every header.
const HeaderSize = 25

// maxLength is more than any address space holds.
const maxLength = 1 << 47

// A Header starts a headed message.
type Header struct {
	Kind   Kind
	Send   uint64 // the id of a send, at its sender
	Length int
	Value  uint64
}

var le = binary.LittleEndian

// Append appends the header to b.
func (h Header) Append(b []byte) []byte {
	return le.AppendUint64(le.AppendUint64(le.AppendUint64(append(b, byte(h.Kind)), h.Send), uint64(h.Length)), h.Value)
}

// Parse splits a headed message.
func Parse(b []byte) (h Header, payload []byte, err error) {
	if len(b) < HeaderSize {
		return Header{}, nil, errors.New("a message shorter than its header")
	}
	length := le.Uint64(b[9:])
	h, payload = Header{Kind(b[0]), le.Uint64(b[1:]), int(length), le.Uint64(b[17:])}, b[HeaderSize:]
	hasPayload := h.Kind == Sync || h.Kind == Redirect
	switch {
	case h.Kind == Plain || h.Kind >= kinds:
		return Header{}, nil, fmt.Errorf("a header of unknown kind %d", h.Kind)
	case length > maxLength || hasPayload && h.Length != len(payload) || !hasPayload && len(payload) > 0 || h.Kind == Copy && length == 0:
		return Header{}, nil, errors.New("a header with a damaged length")
	}
	return h, payload, nil
}
