// Package ring is a queue of records in memory that one writer and one reader share. A transport
// uses it to implement btl.RingLink.
//
// A record starts on a cache line, so a short one reaches the reader in a single transfer:
//
//	0        3      4       8
//	| length | kind | stamp | bytes... | unused, to the end of the line |
//
// The first eight bytes are one word, stored last. The stamp comes from the record's position,
// which counts all bytes ever written, so a word left from an earlier lap does not pass for a new
// one. A record is never split: a pad record fills the end of the ring instead.
//
// Neither side trusts what the other stores: at worst it gets a wrong record, or ErrCorrupt.
//
// Set a word in shared memory with Swap. Under the race detector, an atomic Store outside Go's heap is
// no fence: a later load can pass it, and a wake-up is then lost.
package ring

import (
	"errors"
	"sync/atomic"
	"unsafe"
)

const (
	lineSize   = 64
	wordSize   = 8
	lengthBits = 24
)

// LineRoom is the longest record that takes one line.
const LineRoom = lineSize - wordSize

// MinSize and MaxSize bound a ring, whose size is a power of two.
const (
	MinSize = 2 << 10
	MaxSize = 4 << lengthBits
)

// A Kind is the user's label on a record. It is never zero.
type Kind uint8

const pad Kind = 0

// Frame is the kind of record that holds a link's frame. The kinds above it are the link's own.
const Frame Kind = 1

// ErrCorrupt means that the writer has published a record that cannot be.
var ErrCorrupt = errors.New("corrupt record in a ring")

// MaxRecord returns the longest record that a ring of the given size takes. The reader keeps up to
// a quarter of the ring back, and a pad can take another, so a record of a quarter always fits in
// the end.
func MaxRecord(size int) int { return size/4 - wordSize }

// MostRecords returns how many a ring of the given size can hold.
func MostRecords(size int) int { return size / lineSize }

func stamp(position uint64) uint64 { return uint64(uint32(position/lineSize) | 1<<31) }

// wordOf returns the word of a record at position.
func wordOf(position uint64, kind Kind, length int) uint64 {
	return stamp(position)<<32 | uint64(kind)<<lengthBits | uint64(length)
}

func span(length int) uint64 { return uint64(wordSize+length+lineSize-1) &^ (lineSize - 1) }

// memory is what both sides share.
type memory struct {
	data []byte
	base unsafe.Pointer // of data
	mask uint64
	tail *atomic.Uint64 // the position up to which the writer may reuse data
}

func newMemory(data []byte, tail *atomic.Uint64) memory {
	return memory{data, unsafe.Pointer(unsafe.SliceData(data)), uint64(len(data) - 1), tail}
}

// word returns the first word of the line at position.
func (m *memory) word(position uint64) *atomic.Uint64 {
	return (*atomic.Uint64)(unsafe.Add(m.base, position&m.mask))
}

func restOfLine(word *atomic.Uint64) *[LineRoom]byte {
	return (*[LineRoom]byte)(unsafe.Add(unsafe.Pointer(word), wordSize))
}
