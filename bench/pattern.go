package bench

import (
	"encoding/binary"
	"math/bits"
)

// A pattern is the content of one message: an arithmetic series of 64-bit words that starts at this value. The steps
// between words and between messages are odd, so no word repeats in a message, and a message's first byte differs from
// those of the 255 before it.
type pattern uint64

const wordStep = 0x9e3779b97f4a7c15

// patternOf returns the content of the nth message of a size that sender sends.
func patternOf(sender, size, n int) pattern {
	return pattern(n)*0xbf58476d1ce4e5b9 + pattern(sender)*0x94d049bb133111eb + pattern(size)*0xd6e8feb86659fd93
}

func (p pattern) fill(buf []byte) { p.write(buf, 0) }

// fillInverted fills buf with bytes that all differ from the pattern's.
func (p pattern) fillInverted(buf []byte) { p.write(buf, ^pattern(0)) }

func (p pattern) write(buf []byte, flip pattern) {
	for ; len(buf) >= 8; buf, p = buf[8:], p+wordStep {
		binary.LittleEndian.PutUint64(buf, uint64(p^flip))
	}
	for i := range buf {
		buf[i] = byte((p ^ flip) >> (8 * i))
	}
}

// mismatch returns the offset of the first byte that differs from the pattern, or -1.
func (p pattern) mismatch(buf []byte) int {
	offset := 0
	for ; len(buf)-offset >= 8; offset, p = offset+8, p+wordStep {
		if diff := binary.LittleEndian.Uint64(buf[offset:]) ^ uint64(p); diff != 0 {
			return offset + bits.TrailingZeros64(diff)/8
		}
	}
	for ; offset < len(buf); offset, p = offset+1, p>>8 {
		if buf[offset] != byte(p) {
			return offset
		}
	}
	return -1
}
