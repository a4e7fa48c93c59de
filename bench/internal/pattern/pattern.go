// Package pattern makes and checks the content of messages.
package pattern

import (
	"encoding/binary"
	"math/bits"
)

// A Pattern is the content of one message: an arithmetic series of 64-bit words that starts at this value. The steps
// between words and between messages are odd, so no word repeats in a message, and a message's first byte differs from
// those of the 255 before it.
type Pattern uint64

const wordStep = 0x9e3779b97f4a7c15

// Of returns the content of the nth message of a size that sender sends.
func Of(sender, size, n int) Pattern {
	return Pattern(n)*0xbf58476d1ce4e5b9 + Pattern(sender)*0x94d049bb133111eb + Pattern(size)*0xd6e8feb86659fd93
}

// Word returns word i of the content.
func (p Pattern) Word(i int) uint64 { return uint64(p + Pattern(i)*wordStep) }

// Fill writes the content to buf.
func (p Pattern) Fill(buf []byte) { p.write(buf, 0) }

// FillInverted fills buf with bytes that all differ from the pattern's.
func (p Pattern) FillInverted(buf []byte) { p.write(buf, ^Pattern(0)) }

func (p Pattern) write(buf []byte, flip Pattern) {
	for ; len(buf) >= 8; buf, p = buf[8:], p+wordStep {
		binary.LittleEndian.PutUint64(buf, uint64(p^flip))
	}
	for i := range buf {
		buf[i] = byte((p ^ flip) >> (8 * i))
	}
}

// Mismatch returns the offset of the first byte that differs from the pattern, or -1.
func (p Pattern) Mismatch(buf []byte) int {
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
