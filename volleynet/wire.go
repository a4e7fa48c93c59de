package volleynet

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"github.com/volley/volley"
)

// A port numbers one end of a connection, among those that a rank has with one peer. It determines the two tags on
// which that end receives. No connection has port 0.
type port uint32

// The tags that belong to no connection.
const (
	dialTag     = iota // the frame kindDial, which nobody receives before the first Listen
	controlTag         // every other frame
	sentinelTag        // a synchronous send that completes only when the peer frees its Comm
	unusedTag          // never sent, so a Probe for it only drives progress
	sharedTags
)

const maxPort = (volley.MaxTag - sharedTags) / 2

// dataTag carries the stream itself, with no header, in messages of 1 to maxChunk bytes.
func (p port) dataTag() int { return sharedTags + 2*int(p-1) }

// creditTag carries an empty message each time the remote end has read another grant of data, and a message of one byte
// once it will read no more.
func (p port) creditTag() int { return p.dataTag() + 1 }

const (
	maxChunk = 16 << 10
	window   = 256 << 10 // the most that unread chunks may cost
	grant    = window / 4
)

// cost adds the overhead of holding a chunk to its length, so that a window of tiny chunks takes no more memory.
func cost(length int) int { return length + 256 }

// A frame is a control message:
//
//	0      1          5          9          13
//	| kind | to       | from     | chunks   | ports...    little-endian
//
// A port that its kind does not use is 0.
type frame struct {
	kind     kind
	to, from port
	chunks   uint32 // with kindEOF and kindClose, how many the stream had; it wraps
	ports    []port // with kindDrain, from 1 to maxDrained of the receiver's
}

const (
	frameSize    = 13 // without ports
	portSize     = 4
	maxDrained   = 128
	maxFrameSize = frameSize + maxDrained*portSize
)

type kind uint8

const (
	kindDial   kind = iota + 1 // from
	kindAccept                 // to, from
	kindRefuse                 // to
	kindEOF                    // to: no data follows
	kindClose                  // to: nothing at all follows. The receiver sends one back, which frees the port.
	kindDrain                  // ports: a write is blocked, so receive all that has arrived for these, to free the eager_budget
)

var errProtocol = errors.New("a message that volleynet did not send: give it a Comm of its own")

func (f frame) encode() []byte {
	b := append(make([]byte, 0, frameSize+len(f.ports)*portSize), byte(f.kind))
	for _, word := range [...]uint32{uint32(f.to), uint32(f.from), f.chunks} {
		b = binary.LittleEndian.AppendUint32(b, word)
	}
	for _, p := range f.ports {
		b = binary.LittleEndian.AppendUint32(b, uint32(p))
	}
	return b
}

func parseFrame(b []byte) (frame, error) {
	if len(b) < frameSize || len(b) > maxFrameSize || (len(b)-frameSize)%portSize != 0 {
		return frame{}, fmt.Errorf("%w: it has %d bytes", errProtocol, len(b))
	}
	word := binary.LittleEndian.Uint32
	f := frame{kind: kind(b[0]), to: port(word(b[1:])), from: port(word(b[5:])), chunks: word(b[9:])}
	highest := max(f.to, f.from)
	for p := range slices.Chunk(b[frameSize:], portSize) {
		f.ports, highest = append(f.ports, port(word(p))), max(highest, port(word(p)))
	}
	hasTo, hasFrom := f.kind != kindDial && f.kind != kindDrain, f.kind == kindDial || f.kind == kindAccept
	if f.kind < kindDial || f.kind > kindDrain || (f.to != 0) != hasTo || (f.from != 0) != hasFrom ||
		(f.ports != nil) != (f.kind == kindDrain) || highest > maxPort {
		return frame{}, fmt.Errorf("%w: %x", errProtocol, b)
	}
	return f, nil
}
