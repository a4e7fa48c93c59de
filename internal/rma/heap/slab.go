package heap

import (
	"math/bits"
	"os"
	"slices"

	"github.com/volley/volley/btl"
	"github.com/volley/volley/internal/core"
)

const (
	lineSize   = 64        // no two blocks share a cache line
	mostShared = 256 << 10 // a longer block has a slab to itself
	leastSlab  = 64 << 10
	mostSlab   = 4 << 20
	mostSpare  = mostSlab // bytes of empty slabs that are kept, so that Alloc and Free in turn are cheap
)

// A class is the slabs whose blocks have one size.
type class struct {
	size   int
	blocks int     // in all its slabs
	open   []*slab // those with a free block
}

type slab struct {
	*btl.File
	class *class
	sizes []int   // of each block as it was asked for, or 0 if it is free
	freed []int32 // blocks that need clearing
	fresh int     // blocks from this one on have never been used
}

func roundUp(n, unit int) int { return (n + unit - 1) / unit * unit }

// blockSize wastes less than a quarter: there are four sizes to each doubling.
func blockSize(size int) int {
	if size > mostShared {
		return roundUp(size, os.Getpagesize())
	}
	return roundUp(size, max(lineSize, 1<<bits.Len(uint(size-1))/8))
}

// nextSlab returns how many blocks a new slab gets. Each doubles the class, up to a limit.
func (c *class) nextSlab() int {
	if c.size > mostShared {
		return 1
	}
	return min(max(c.blocks, leastSlab/c.size, 1), mostSlab/c.size)
}

func (s *slab) block(number int) []byte { return s.Bytes[number*s.class.size:][:s.class.size] }

func (s *slab) inUse() int { return s.fresh - len(s.freed) }

func (h *Heap) class(size int) *class {
	c := h.classes[size]
	if c == nil {
		c = (&class{size: size})
		if size <= mostShared {
			h.classes[size] = c
		}
	}
	return c
}

// take returns a block of zeros.
func (h *Heap) take(size int) (s *slab, number int, err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.closed {
		return nil, 0, core.ErrClosed
	}
	c := h.class(blockSize(size))
	if len(c.open) == 0 {
		if err := h.grow(c); err != nil {
			return nil, 0, err
		}
	}
	s = c.open[len(c.open)-1]
	if s.inUse() == 0 {
		h.spares = without(h.spares, s)
	}
	if last := len(s.freed) - 1; last >= 0 {
		number, s.freed = int(s.freed[last]), s.freed[:last]
		clear(s.block(number))
	} else {
		number = s.fresh
		s.fresh++
	}
	s.sizes[number] = size
	if s.inUse() == len(s.sizes) {
		c.open = slices.Delete(c.open, len(c.open)-1, len(c.open))
	}
	return s, number, nil
}

// grow lets go of mu while the kernel finds the pages.
func (h *Heap) grow(c *class) error {
	blocks := c.nextSlab()
	h.mu.Unlock()
	f, err := newFile(roundUp(blocks*c.size, os.Getpagesize()))
	if err == nil {
		h.tellSharers(btl.Sharer.Share, f)
	}
	h.mu.Lock()
	if err != nil {
		return err
	}
	s := &slab{File: f, class: c, sizes: make([]int, blocks)}
	h.slabs.Add(f.Bytes, s)
	c.blocks, c.open = c.blocks+blocks, append(c.open, s)
	return nil
}

func (h *Heap) giveBack(s *slab, number int) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if s.inUse() == len(s.sizes) {
		s.class.open = append(s.class.open, s)
	}
	s.sizes[number], s.freed = 0, append(s.freed, int32(number))
	switch {
	case s.inUse() > 0:
	case h.closed || s.class.size > mostShared:
		h.release(s)
	default:
		h.spares = append(h.spares, s)
		h.trim(mostSpare)
	}
}

// trim releases the oldest spares until no more than keep bytes are left.
func (h *Heap) trim(keep int) {
	for i, s := range slices.Backward(h.spares) {
		keep -= len(s.Bytes)
		if keep < 0 {
			h.release(s)
			h.spares = slices.Delete(h.spares, i, i+1)
		}
	}
}

func (h *Heap) release(s *slab) {
	c := s.class
	c.blocks, c.open = c.blocks-len(s.sizes), without(c.open, s)
	h.slabs.Remove(s.Bytes)
	h.tellSharers(btl.Sharer.Unshare, s.File)
	closeFile(s.File)
}

func (h *Heap) tellSharers(news func(btl.Sharer, *btl.File), f *btl.File) {
	h.do(func() {
		for _, s := range h.sharers {
			news(s, f)
		}
	})
}

func without(slabs []*slab, s *slab) []*slab {
	return slices.DeleteFunc(slabs, func(other *slab) bool { return other == s })
}
