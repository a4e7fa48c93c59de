package mend

import (
	"encoding/binary"
	"errors"
)

// Each of a carrier's frames begins with a header, which says how much its sender has received on all carriers together.
// Numbers are little-endian, and wrap.
//
//	0      1         2       6
//	| kind | streams | bytes | for data: any number of ( length (4) | frame )
//
// bytes counts the frames with their lengths. Streams travel as the carrier's own, unchanged.
const (
	headerSize = 6
	lengthSize = 4
)

type kind uint8

const (
	data   kind = iota + 1 // with no frames, only an acknowledgement
	resume                 // the first on each carrier: go on from here
	fin                    // after all that the sender will ever send
	finAck                 // the answer to that, which the carrier's Shutdown confirms
	abort                  // the link is broken, and will not be resumed
)

// A count is a position in all that one end sends.
type count struct {
	bytes   uint32
	streams uint8
}

var (
	errCorrupt = errors.New("the peer sent a corrupt frame")
	errCount   = errors.New("the peer's count of what it has received cannot be right")
)

func appendHeader(b []byte, k kind, c count) []byte {
	return binary.LittleEndian.AppendUint32(append(b, byte(k), c.streams), c.bytes)
}

func parseHeader(frame []byte) (k kind, c count, rest []byte, err error) {
	if len(frame) < headerSize {
		return 0, c, nil, errCorrupt
	}
	k, rest = kind(frame[0]), frame[headerSize:]
	if k < data || k > abort || k != data && len(rest) > 0 {
		return 0, c, nil, errCorrupt
	}
	return k, count{binary.LittleEndian.Uint32(frame[2:]), frame[1]}, rest, nil
}

func appendLength(b []byte, length int) []byte {
	return binary.LittleEndian.AppendUint32(b, uint32(length))
}

// cutFrame returns the first of some frames with their lengths, or nil if that is damaged.
func cutFrame(frames []byte) (frame, rest []byte) {
	if len(frames) <= lengthSize {
		return nil, nil
	}
	length := uint64(binary.LittleEndian.Uint32(frames))
	rest = frames[lengthSize:]
	if length == 0 || length > uint64(len(rest)) {
		return nil, nil
	}
	return rest[:length:length], rest[length:]
}
