package coll

import (
	"slices"
	"sync"

	"github.com/volley/volley/internal/sys"
)

// keptScratch is how much a communicator keeps for itself, so that small calls never allocate.
const keptScratch = 32 << 10

// Larger buffers are pooled, so the garbage collector frees them when calls stop needing them.
var largeBuffers = sync.Pool{New: func() any { return new([]uint64) }}

// scratch hands out memory that is valid until the call ends. It is made of uint64s so that it is aligned for any type.
type scratch struct {
	kept  []uint64
	used  int
	large []*[]uint64
}

func (s *scratch) bytes(size int) []byte {
	words := (size + 7) / 8
	if need := s.used + words; need <= keptScratch/8 {
		if need > len(s.kept) { // earlier slices keep the old one alive
			s.kept = make([]uint64, min(2*need, keptScratch/8))
		}
		s.used = need
		return sys.Bytes(s.kept[need-words : need])[:size]
	}
	buf := largeBuffers.Get().(*[]uint64)
	if len(*buf) < words {
		*buf = make([]uint64, words)
	}
	s.large = append(s.large, buf)
	return sys.Bytes(*buf)[:size]
}

func (s *scratch) releaseScratch() {
	s.used = 0
	if len(s.large) > 0 {
		s.releaseLarge()
	}
}

func (s *scratch) releaseLarge() {
	// In reverse, so that the same call next time gets each buffer for the same purpose.
	for _, buf := range slices.Backward(s.large) {
		largeBuffers.Put(buf)
	}
	clear(s.large)
	s.large = s.large[:0]
}

func (s *scratch) ints(count int) []int { return sys.Slice[int](s.bytes(count * sys.Sizeof[int]())) }
