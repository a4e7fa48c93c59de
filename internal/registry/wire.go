// Package registry is a small store of names and counters, and the ways to reach one.
//
// A [Client] sends requests to the one store through hubs, which only route. Each client picks a random owner number
// for its messages, so any number of clients can share a connection. When a connection ends, its hub tells the store
// that those owners have left. The routes are:
//
//	under volley run     Client, Hub - daemon's Hub - launcher's Hub, store
//	with a server        Client, Hub - daemon's Hub - launcher's Hub - server's Hub, store
//	in the job           Client, Hub, member - the holder's member, store
package registry

import (
	"encoding/binary"
	"errors"
	"io"
)

// The limits. The docs and the root package's comments state them.
const (
	MaxKey   = 256
	MaxValue = 64 << 10

	maxTotal  = 64 << 20 // of keys and values, and entryCost for each
	entryCost = 128
	maxWaits  = 1 << 18
)

// A Kind says what a message asks or answers.
type Kind uint8

// The kinds. Each request but cancel is answered once, unless it is cancelled or its owner leaves.
const (
	publish Kind = 1 + iota
	unpublish
	Add
	Subtract
	Multiply
	Divide
	lookup
	await
	cancel // the lookup or await with the same ID
	leave  // ends the owner's names and waits

	done
	refused     // Value says why
	lost        // Value says why; with no Owner, every request has failed and all later ones will
	unreachable // the same, for a registry that was never reached
)

// changes reports whether a request must not be carried out twice.
func (k Kind) changes() bool { return k <= Divide }

func (k Kind) isRequest() bool { return k <= leave }

// A Message is a request or an answer. It is sent as a little-endian [header], the key and the value.
type Message struct {
	Kind       Kind
	Owner, ID  uint64
	Number     int64 // an operand, a level or a result
	Key, Value string
}

// A header is the fixed part of a Message, in the order of its layout.
type header struct {
	Kind      Kind
	Owner, ID uint64
	Number    int64
	KeyLen    uint16
	ValueLen  uint32
}

var errDamaged = errors.New("a damaged registry message")

func (m Message) appendTo(b []byte) []byte {
	h := header{m.Kind, m.Owner, m.ID, m.Number, uint16(len(m.Key)), uint32(len(m.Value))}
	b, _ = binary.Append(b, binary.LittleEndian, h) // a header has a fixed size
	return append(append(b, m.Key...), m.Value...)
}

func readMessage(r io.Reader) (Message, error) {
	var h header
	if err := binary.Read(r, binary.LittleEndian, &h); err != nil {
		return Message{}, err
	}
	if h.Kind < publish || h.Kind > unreachable || h.KeyLen > MaxKey || h.ValueLen > MaxValue {
		return Message{}, errDamaged
	}
	text := make([]byte, uint32(h.KeyLen)+h.ValueLen)
	if _, err := io.ReadFull(r, text); err != nil {
		return Message{}, err
	}
	return Message{h.Kind, h.Owner, h.ID, h.Number, string(text[:h.KeyLen]), string(text[h.KeyLen:])}, nil
}

// A requestID identifies a request among those of all owners.
type requestID struct{ owner, id uint64 }

func (m Message) requestID() requestID { return requestID{m.Owner, m.ID} }

func (t requestID) answer(kind Kind, number int64, value string) Message {
	return Message{Kind: kind, Owner: t.owner, ID: t.id, Number: number, Value: value}
}
