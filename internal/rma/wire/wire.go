// Package wire lays out the frames of one-sided access. All have one header, whose words are
// little-endian, and zero where a kind has no use for them:
//
//	0      1      2        10   18       26  34  42
//	| mark | kind | window | op | offset | a | b | payload...
package wire

import (
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/volley/volley/bml"
)

// A Kind says what a frame is for.
type Kind uint8

// What an origin sends.
const (
	Attach      Kind = iota + 1 // grant me the window, if the link can
	Put                         // store the payload at the offset
	Get                         // send me A bytes from the offset
	FetchAdd                    // add A to the word at the offset
	CompareSwap                 // store B there, if it holds A
	Recalled                    // none of my atomics is with your adapter, or will be
	Evicted                     // I have finished with the key
)

// What a target sends.
const (
	Granted Kind = iota + Evicted + 1 // the payload is the key
	Stored                            // A bytes of the Put are visible
	Data                              // the payload goes at the offset in the Get's buffer
	Fetched                           // the word held A
	Leased                            // that atomic was not done: give it, and later ones, to my adapter
	Missing                           // A bytes were refused, since I have no such window for you
	Outside                           // A bytes were refused, for their offset
	Recall                            // send me your atomics from now on
	Evict                             // stop using the key
	kinds
)

// Size is that of a header.
const Size = 42

// A Header is the start of a frame.
type Header struct {
	Kind                     Kind
	Window, Op, Offset, A, B uint64
}

var le = binary.LittleEndian

// Append appends the header to b.
func (h *Header) Append(b []byte) []byte {
	b = append(b, byte(bml.Windows), byte(h.Kind))
	for _, word := range [...]uint64{h.Window, h.Op, h.Offset, h.A, h.B} {
		b = le.AppendUint64(b, word)
	}
	return b
}

// Parse splits a frame into its header and its payload.
func Parse(frame []byte) (h Header, payload []byte, err error) {
	if len(frame) < Size || frame[0] != byte(bml.Windows) {
		return Header{}, nil, errors.New("a one-sided frame without its header")
	}
	h = Header{Kind(frame[1]), le.Uint64(frame[2:]), le.Uint64(frame[10:]), le.Uint64(frame[18:]), le.Uint64(frame[26:]), le.Uint64(frame[34:])}
	carries := h.Kind == Put || h.Kind == Data || h.Kind == Granted
	if h.Kind == 0 || h.Kind >= kinds || !carries && len(frame) > Size {
		return Header{}, nil, fmt.Errorf("a one-sided frame of kind %d and %d bytes", h.Kind, len(frame))
	}
	return h, frame[Size:], nil
}
