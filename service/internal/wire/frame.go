// Package wire has the byte layouts of the service protocol, which docs/service-protocol.md describes. Numbers are little-endian.
// Within a version none may change.
package wire

import (
	"encoding/binary"
	"errors"
	"math"
)

var le = binary.LittleEndian

// The limits of version 1.
const (
	// MaxCalls is how many a client may have unanswered. Their IDs are lower.
	MaxCalls = 1024
	// MaxStreams is the same for those that it has open.
	MaxStreams = 1024
	// MaxName is the length of the longest name.
	MaxName = math.MaxUint8
	// MaxMessage is the most that an end can accept.
	MaxMessage = math.MaxInt32
	// Short is the length of the longest request that does not count against the server's Window.
	Short = 4 << 10
	// MaxError is the length of the longest text of an error.
	MaxError = 64 << 10
	// StreamWindow is the credit with which each direction of a stream starts.
	StreamWindow = 256 << 10
)

// A Kind says what a frame is for.
type Kind uint8

// The kinds. A request is a Call or an Open, and gets exactly one Answer unless a GoAway says otherwise.
const (
	Call   Kind = iota + 1 // Number is the request's length, and Detail that of the name
	Open                   // the same, with no request, for a stream
	Answer                 // Number is its length, and Detail a Status
	More                   // the next bytes of a request or an answer
	Cancel                 // the caller has given up; Detail is Expired if that was for its deadline
	GoAway                 // the server takes no request that ends after the client's first Number frames, modulo 2^32
	Data                   // the next bytes of a stream
	Credit                 // Number more of those may be sent
	EOF                    // no more will be
	Close                  // the sender's last frame for a stream

	Subscribe   // Number is a policy and flags, and Detail the length of the name; with an ID in use, it takes the place of the last
	Subscribed  // Detail is a Status, and Number the log's size; the mark is where the subscription starts
	Run         // Number bytes of records that start at the mark; Detail is that of the Progress that asked for it
	Rest        // the next bytes of those
	Progress    // the client has read up to the mark, and Number is credit; a Detail asks for the latest message
	Sleep       // the client sleeps, and its cursor is not watched
	Notice      // Detail says of what
	Unsubscribe // the sender's last frame for a subscription; the client's comes first
)

// Expired is a Cancel's Detail.
const Expired = 1

// A Status says how a call has ended.
type Status uint8

// The statuses. Only the first two come with bytes.
const (
	OK        Status = iota // with the reply, or for an Open the stream's ID
	Failed                  // with the text of the handler's error
	Panicked                // the handler has
	NotFound                // there is no such name
	TooLong                 // the reply was longer than the client takes
	Busy                    // there are too many streams, or subscriptions
	Unstarted               // no handler has seen it, or ever will
	Refused                 // the topic does not allow the policy
)

// A Header begins every frame. A request goes on with its deadline and its name, and then come the frame's bytes.
//
//	0      1        2    4        8            16
//	| kind | detail | ID | number | (deadline) | (name) | bytes...
type Header struct {
	Kind   Kind
	Detail uint8
	ID     uint16 // of a call, a stream or a subscription
	Number uint32
}

// The sizes of a Header, of one with a Deadline, and of a stream's ID.
const (
	HeaderSize  = 8
	RequestSize = HeaderSize + 8
	IDSize      = 2
)

// A Deadline counts nanoseconds. Where both ends have one clock, that is Unix time. Elsewhere it is the time left.
type Deadline int64

// Two values stand for none.
const (
	Never      Deadline = 0             // and no Cancel will follow
	NoDeadline Deadline = math.MaxInt64 // but one may
)

// ErrCorrupt is the cause of every breach of the protocol.
var ErrCorrupt = errors.New("the peer broke the service protocol")

// Append adds h to b.
func (h Header) Append(b []byte) []byte {
	return le.AppendUint64(b, uint64(h.Kind)|uint64(h.Detail)<<8|uint64(h.ID)<<16|uint64(h.Number)<<32)
}

// Parse reads each byte of the header once, since a peer can change a frame that is in shared memory. A frame that is too short
// has no Kind.
func Parse(frame []byte) (h Header, rest []byte) {
	if len(frame) < HeaderSize {
		return Header{}, nil
	}
	word := le.Uint64(frame)
	return Header{Kind(word), uint8(word >> 8), uint16(word >> 16), uint32(word >> 32)}, frame[HeaderSize:]
}

// AppendRequest adds what follows a request's Header.
func AppendRequest(b []byte, d Deadline, name string) []byte {
	return append(le.AppendUint64(b, uint64(d)), name...)
}

// ParseRequest takes what follows h.
func (h Header) ParseRequest(rest []byte) (d Deadline, name, bytes []byte, ok bool) {
	end := RequestSize - HeaderSize + int(h.Detail)
	if len(rest) < end {
		return 0, nil, nil, false
	}
	return Deadline(le.Uint64(rest)), rest[RequestSize-HeaderSize : end], rest[end:], true
}
