// Package heap holds the memory of Alloc and of windows, outside Go's heap, and tells the transports
// of it.
//
// Blocks of one size are cut from a slab, which is one file. Nothing about a block is kept in the
// file, where a peer could change it.
package heap

import (
	"sync"

	"github.com/volley/volley/btl"
	"github.com/volley/volley/internal/core"
	"github.com/volley/volley/internal/sys"
)

// A Heap is one process's. It is safe for concurrent use, and is called without the transports' lock.
type Heap struct {
	do         func(func()) // calls with that lock held
	sharers    []btl.Sharer
	registrars []btl.Registrar

	mu      sync.Mutex
	slabs   sys.Index[*slab]
	classes map[int]*class // by the size of their blocks
	spares  []*slab        // empty ones, oldest first
	closed  bool
}

// New returns an empty heap. do is as in btl.Host.
func New(transports []btl.Transport, do func(func())) *Heap {
	h := &Heap{do: do, classes: map[int]*class{}}
	for _, t := range transports {
		if s, ok := t.(btl.Sharer); ok {
			h.sharers = append(h.sharers, s)
		}
		if r, ok := t.(btl.Registrar); ok {
			h.registrars = append(h.registrars, r)
		}
	}
	return h
}

// AddRegistrar has one more told of memory. It is called before the first Alloc or NewWindow.
func (h *Heap) AddRegistrar(r btl.Registrar) { h.registrars = append(h.registrars, r) }

var machineMemory = sync.OnceValue(sys.Memory)

func checkSize(size int) error {
	if size < 0 {
		return core.Invalidf("a size of %d bytes", size)
	}
	if uint64(size) > machineMemory() {
		return sys.NoMemory(size, machineMemory())
	}
	return nil
}

// Alloc returns size bytes of zeros.
func (h *Heap) Alloc(size int) ([]byte, error) {
	if err := checkSize(size); err != nil {
		return nil, err
	}
	if size == 0 {
		return []byte{}, nil
	}
	s, number, err := h.take(size)
	if err != nil {
		return nil, err
	}
	block := s.block(number)[:size:size]
	if _, err := h.register(block, btl.ForMessages); err != nil {
		h.giveBack(s, number)
		return nil, err
	}
	return block, nil
}

var (
	errForeign = core.Invalidf("the memory is not from this process's Alloc, or has been freed already")
	errInside  = core.Invalidf("the slice does not start where the one from Alloc did")
	errInUse   = core.Invalidf("an operation that has not completed still uses the memory")
)

// Free takes back the block that buf starts, unless inUse says so of it.
func (h *Heap) Free(buf []byte, inUse func(block []byte) bool) error {
	if cap(buf) == 0 {
		return nil
	}
	s, number, block, err := h.claim(buf[:1], inUse)
	if err != nil {
		return err
	}
	h.deregister(block)
	h.giveBack(s, number)
	return nil
}

// claim marks a block as no longer the caller's, so that of two calls only one frees it.
func (h *Heap) claim(start []byte, inUse func([]byte) bool) (s *slab, number int, block []byte, err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	s, offset, found := h.slabs.Find(start)
	if !found {
		return nil, 0, nil, errForeign
	}
	number = offset / s.class.size
	switch {
	case number >= len(s.sizes) || s.sizes[number] == 0:
		return nil, 0, nil, errForeign
	case offset%s.class.size != 0:
		return nil, 0, nil, errInside
	}
	block = s.block(number)[:s.sizes[number]]
	if inUse(block) {
		return nil, 0, nil, errInUse
	}
	s.sizes[number] = 0
	return s, number, block, nil
}

func (h *Heap) register(memory []byte, use btl.Use) (taken bool, err error) {
	for _, r := range h.registrars {
		took, err := r.Register(memory, use)
		if err != nil {
			h.deregister(memory)
			return false, err
		}
		taken = taken || took
	}
	return taken, nil
}

func (h *Heap) deregister(memory []byte) {
	for _, r := range h.registrars {
		r.Deregister(memory)
	}
}

// Close refuses further blocks. Those in use stay until they are freed.
func (h *Heap) Close() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.closed = true
	h.trim(0)
}
