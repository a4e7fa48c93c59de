// Package topiclog is a topic's log: a circular buffer that one writer fills, and any number of readers follow without writing
// to it. Its layout is part of the service protocol.
//
//	0         8       128      256     260       4096
//	| claimed | count | newest | moved | readers | records... | slack |
//
// A position counts all the bytes ever written. The record at one starts at that modulo the capacity, on a multiple of 8:
//
//	0            4                 8
//	| length + 1 | count, mod 2^32 | message... | padding |
//
// Its first eight bytes are one word, which is stored last, after the next record's has been cleared. A record is never split:
// one that passes the capacity goes on in the slack, and leaves as many bytes unused at the start.
//
// The writer raises claimed before it writes beyond that position. So a reader that does not hold it back copies a record, and then
// asks whether that is still [Log.Intact]. No reader trusts the log: at worst it gets a wrong message.
package topiclog

import (
	"errors"
	"sync/atomic"
	"unsafe"

	"github.com/volley/volley/internal/sys"
	"github.com/volley/volley/internal/sys/cacheline"
)

// MinSize and MaxSize bound a log's size.
const (
	MinSize = 4 << 10
	MaxSize = 1 << 30
)

const (
	wordSize   = 8
	headerSize = 4096
)

// Words that change at different rates lie 128 bytes apart, because processors fetch cache lines in pairs.
type header struct {
	claimed atomic.Uint64
	count   atomic.Uint64 // of the messages before the last claim
	_       [112]byte
	newest  atomic.Uint64 // the position of the last record
	_       [120]byte
	moved   atomic.Uint32
	readers atomic.Uint32
}

// A Mark is a place between two records.
type Mark struct {
	Position uint64
	Count    uint64 // of the messages before it
}

// Longest returns the length of the longest message in a log of that size.
func Longest(size int) int { return size / 4 }

// Span returns how many bytes the record of a message takes.
func Span(length int) uint64 { return uint64(length+2*wordSize-1) &^ (wordSize - 1) }

// wordAt and messageAt check no bounds, which would slow a short message.
func wordAt(data unsafe.Pointer, offset uint64) *atomic.Uint64 {
	return (*atomic.Uint64)(unsafe.Add(data, offset))
}

func messageAt(word *atomic.Uint64, length uint64) []byte {
	return (*[wordSize + MaxSize/4]byte)(unsafe.Pointer(word))[wordSize : wordSize+length : wordSize+length]
}

func capacityOf(size int) uint64 { return uint64(size+wordSize-1) &^ (wordSize - 1) }

func fileSize(size int) int { return headerSize + int(capacityOf(size)+Span(Longest(size))) }

// A Log is one mapping of a log. Its methods are safe for concurrent use, but for those that close it.
type Log struct {
	Size     int
	Capacity uint64
	// FD is a file for Open, or -1 if there is none.
	FD int

	memory []byte
	header *header
	data   []byte
}

// A Remnant is what is left of a reader's mapping.
type Remnant []byte

func newLog(memory []byte, size, fd int) *Log {
	return &Log{size, capacityOf(size), fd, memory, sys.At[header](memory), memory[headerSize:]}
}

// New returns an empty log for a writer. With shared, other processes can Open it if this system allows that.
func New(size int, shared bool) (*Log, error) {
	memory, fd, err := []byte(nil), -1, errors.ErrUnsupported
	if shared {
		memory, fd, err = newFile(fileSize(size))
	}
	if errors.Is(err, errors.ErrUnsupported) {
		memory, err = sys.MapAnonymous(fileSize(size))
	}
	if err != nil {
		return nil, err
	}
	return newLog(memory, size, fd), nil
}

// Clone returns a copy in fresh memory. What the writer changes meanwhile is left to Writer.Move.
func (l *Log) Clone() (*Log, error) {
	fresh, err := New(l.Size, l.FD >= 0)
	if err == nil {
		copy(fresh.memory, l.memory)
	}
	return fresh, err
}

// Abandon tells the readers that the writer has moved to a clone.
func (l *Log) Abandon() { l.header.moved.Swap(1) }

// Moved returns the word that Abandon sets.
func (l *Log) Moved() *atomic.Uint32 { return &l.header.moved }

// SetReaders says about how many processes map the log.
func (l *Log) SetReaders(n int) { l.header.readers.Swap(uint32(n)) }

// Processes counts those and the writer's.
func (l *Log) Processes() int { return int(l.header.readers.Load()) + 1 }

// Close undoes New.
func (l *Log) Close() {
	sys.Unmap(l.memory)
	if l.FD >= 0 {
		sys.Close(l.FD)
	}
}

// Intact reports whether all that the caller has read of the records from position on was still theirs.
func (l *Log) Intact(position uint64) bool {
	return cacheline.LoadAfter(&l.header.claimed) <= position+l.Capacity
}

// Reader returns one that starts at a mark.
func (l *Log) Reader(at Mark) Reader {
	offset := at.Position % l.Capacity &^ (wordSize - 1)
	return Reader{Mark: at, data: unsafe.Pointer(&l.data[0]), offset: offset, capacity: l.Capacity, end: Never, longest: uint64(Longest(l.Size))}
}

// readerAt takes the count from the record at position.
func (l *Log) readerAt(position uint64) Reader {
	r, near := l.Reader(Mark{Position: position}), l.header.count.Load()
	r.Count = near + uint64(int32(uint32(r.word()>>32)-uint32(near)))
	return r
}

// Newest returns the marks before and after the last message, which are both zero if there is none. It fails only if
// the writer went round the log meanwhile.
func (l *Log) Newest() (last, head Mark, ok bool) {
	position := l.header.newest.Load()
	r := l.readerAt(position)
	for range 2 { // readers see a record just before the header names it
		before := r.Mark
		if _, found := r.Next(); !found {
			break
		}
		last, head = before, r.Mark
	}
	return last, head, l.Intact(position)
}

// Has reports whether a reader can start at a mark that comes from elsewhere. head is from Newest.
func (l *Log) Has(at, head Mark) bool {
	if at.Position >= head.Position || at.Position%wordSize != 0 {
		return at == head
	}
	r := l.readerAt(at.Position)
	return r.Count == at.Count && r.HasNext() && l.Intact(at.Position)
}

// Records returns length bytes of a run, which starts at position.
func (l *Log) Records(position uint64, length int) []byte {
	return l.data[position%l.Capacity:][:length]
}
