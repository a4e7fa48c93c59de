package wire

import (
	"encoding/binary"

	"github.com/volley/volley/service/internal/topiclog"
)

// Every frame of a subscription has its ID, and a mark after the header:
//
//	0        8          16      24
//	| header | position | count | bytes...

// MarkedSize is the size of those.
const MarkedSize = HeaderSize + 16

// The limits of version 1.
const (
	// MaxSubscriptions is how many a client may have. Their IDs are lower.
	MaxSubscriptions = 1024
	// MaxUnanswered is how many of its Subscribes may wait for an answer. So a client that keeps to it is not passed more files than it can take.
	MaxUnanswered = 16
)

// The Number of a Subscribe is a policy, and these flags.
const (
	PolicyBits = 1<<8 - 1
	FromMark   = 1 << 8 // else the mark is ignored
	Mapping    = 1 << 9 // the client would map the log
)

// A Ticket shows that a subscription was once allowed. A Subscribe's bytes begin with one, or with zeros.
type Ticket [8]byte

// A Grant is the bytes of a Subscribed.
type Grant struct {
	Ticket      Ticket
	Cursor, Log uint32 // the numbers of their files, or zeros
}

// Append adds g to b.
func (g Grant) Append(b []byte) []byte {
	b, _ = binary.Append(b, le, g) // fails only for a type without a fixed size
	return b
}

// ParseGrant takes all of a frame's bytes.
func ParseGrant(bytes []byte) (g Grant, ok bool) {
	n, err := binary.Decode(bytes, le, &g)
	return g, err == nil && n == len(bytes)
}

// The Detail of a Notice.
const (
	Published  = iota + 1 // for a subscriber that is asleep; or the server is shutting down, and may yet publish
	PassedOver            // no run follows until it subscribes again
	Ended                 // the mark is that after the topic's last message
	Moved                 // the log has
)

// Window returns the credit with which a subscription starts. A run may begin while any is left.
func Window(logSize int) int { return min(logSize, 4<<20) }

// RunCost returns what a run takes of that.
func RunCost(length int) int { return length + 128 }

// AppendMark adds what follows the header.
func AppendMark(b []byte, m topiclog.Mark) []byte {
	return le.AppendUint64(le.AppendUint64(b, m.Position), m.Count)
}

// ParseMark takes what follows the header.
func ParseMark(rest []byte) (m topiclog.Mark, bytes []byte, ok bool) {
	if len(rest) < MarkedSize-HeaderSize {
		return m, nil, false
	}
	return topiclog.Mark{Position: le.Uint64(rest), Count: le.Uint64(rest[8:])}, rest[MarkedSize-HeaderSize:], true
}
