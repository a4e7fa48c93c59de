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

// A Message is a request or an answer. Its layout is little-endian:
//
//	0      1       9    17       25           27             31
//	| kind | owner | id | number | key length | value length | key... | value...
type Message struct {
	Kind       Kind
	Owner, ID  uint64
	Number     int64 // an operand, a level or a result
	Key, Value string
}

const headerSize = 31

var errDamaged = errors.New("a damaged registry message")

func (m Message) appendTo(b []byte) []byte {
	b = append(b, byte(m.Kind))
	b = binary.LittleEndian.AppendUint64(b, m.Owner)
	b = binary.LittleEndian.AppendUint64(b, m.ID)
	b = binary.LittleEndian.AppendUint64(b, uint64(m.Number))
	b = binary.LittleEndian.AppendUint16(b, uint16(len(m.Key)))
	b = binary.LittleEndian.AppendUint32(b, uint32(len(m.Value)))
	return append(append(b, m.Key...), m.Value...)
}

func readMessage(r io.Reader) (Message, error) {
	var h [headerSize]byte
	if _, err := io.ReadFull(r, h[:]); err != nil {
		return Message{}, err
	}
	kind, keyLen, valueLen := Kind(h[0]), uint32(binary.LittleEndian.Uint16(h[25:])), binary.LittleEndian.Uint32(h[27:])
	if kind < publish || kind > unreachable || keyLen > MaxKey || valueLen > MaxValue {
		return Message{}, errDamaged
	}
	text := make([]byte, keyLen+valueLen)
	if _, err := io.ReadFull(r, text); err != nil {
		return Message{}, err
	}
	return Message{
		Kind: kind, Owner: binary.LittleEndian.Uint64(h[1:]), ID: binary.LittleEndian.Uint64(h[9:]),
		Number: int64(binary.LittleEndian.Uint64(h[17:])), Key: string(text[:keyLen]), Value: string(text[keyLen:]),
	}, nil
}

// A requestID identifies a request among those of all owners.
type requestID struct{ owner, id uint64 }

func (m Message) requestID() requestID { return requestID{m.Owner, m.ID} }

func (t requestID) answer(kind Kind, number int64, value string) Message {
	return Message{Kind: kind, Owner: t.owner, ID: t.id, Number: number, Value: value}
}
