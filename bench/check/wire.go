package check

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"hash/crc32"
	"time"
)

// The tags on World.
const (
	controlTag = iota
	contactTag
)

const (
	nobody = -1
	// longestText bounds each text in a message, so that the message fits longestMessage however it is escaped.
	longestText    = 1000
	longestMessage = 32 << 10
)

// A verb says what a request asks for.
type verb string

const (
	ping    verb = "ping"
	prepare verb = "prepare" // finish first contact, and list the RDMA ports
	test    verb = "test"
	dismiss verb = "dismiss"
)

// A message is a request or its reply. A request may be repeated, and each copy is answered.
type message struct {
	From, To int
	Via      int    // the rank that passes it on, or nobody
	ID       uint64 // rises with each request of one rank
	Verb     verb   `json:",omitzero"` // empty in a reply

	Order order `json:",omitzero"`

	Done   bool   `json:",omitzero"` // otherwise the reply only shows that the rank is alive
	Result result `json:",omitzero"`
}

// An order is one rank's part in the test of a pair.
type order struct {
	Peer, Tag int
	Limit     time.Duration // for each step
	SpeedOnly bool
	Abridged  bool // nothing over longestAbridged is checked
}

type result struct {
	Ports []string `json:",omitzero"`
	End   End      `json:",omitzero"`
}

// encode adds a checksum, since the links that carry messages are the ones in doubt.
func (m message) encode() []byte {
	text, _ := json.Marshal(m) // every figure is finite
	return binary.LittleEndian.AppendUint32(text, crc32.ChecksumIEEE(text))
}

// decode accepts only a message whose ranks are all in a job of that size.
func decode(data []byte, size int) (m message, err error) {
	end := len(data) - crc32.Size
	if end < 0 || crc32.ChecksumIEEE(data[:end]) != binary.LittleEndian.Uint32(data[end:]) {
		return m, errors.New("wrong checksum")
	}
	if err := json.Unmarshal(data[:end], &m); err != nil {
		return m, err
	}
	if min(m.From, m.To, m.Order.Peer) < 0 || m.Via < nobody || max(m.From, m.To, m.Via, m.Order.Peer) >= size {
		return m, errors.New("no such rank")
	}
	return m, nil
}
