package actors

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"math/rand/v2"
)

// LogSize is that of every actor's topic.
const LogSize = 256 << 10

// Lap is how many messages of mixed lengths go round the log about twice.
const Lap = 500

const topicName = "numbers"

// A label names a message of a topic. Each server numbers its own from 0.
//
//	0          4        8        16
//	| checksum | server | number | those two again and again... |
type label struct {
	server uint32
	number uint64
}

const labelSize = 16

// mixedLength is mostly short, and now and then the longest that the log takes.
func mixedLength(random *rand.Rand) int {
	switch kind := random.IntN(128); {
	case kind == 0:
		return LogSize / 4
	case kind < 16:
		return labelSize + random.IntN(LogSize/8>>random.IntN(6))
	}
	return labelSize + random.IntN(200)
}

func (l label) fill(message []byte) {
	binary.LittleEndian.PutUint32(message[4:], l.server)
	binary.LittleEndian.PutUint64(message[8:], l.number)
	for filled := labelSize; filled < len(message); {
		filled += copy(message[filled:], message[4:filled])
	}
	binary.LittleEndian.PutUint32(message, crc32.ChecksumIEEE(message[4:]))
}

func labelOf(message []byte) (label, error) {
	if len(message) < labelSize || binary.LittleEndian.Uint32(message) != crc32.ChecksumIEEE(message[4:]) {
		return label{}, fmt.Errorf("a message of %d bytes is damaged: %.16x", len(message), message)
	}
	return label{binary.LittleEndian.Uint32(message[4:]), binary.LittleEndian.Uint64(message[8:])}, nil
}
