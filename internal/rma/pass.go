package rma

import (
	"slices"

	"github.com/volley/volley/btl"
	"github.com/volley/volley/internal/rma/heap"
	"github.com/volley/volley/internal/rma/wire"
	"github.com/volley/volley/internal/sys"
)

// A pass is an origin's way into one member's memory, through one link.
type pass struct {
	channel *channel
	window  *Window
	rank    int
	ops     int // that have not completed

	file   []byte // what the link has mapped, or
	key    []byte // what its adapter needs
	leased bool   // for atomics too

	transfers, atomics int  // with the adapter now; the first counts the second
	recalled, evicted  bool // the target waits to hear that there are none
}

// pass asks for a key when it makes one.
func (c *channel) pass(w *Window, rank int) *pass {
	p := c.passes[w.id]
	if p == nil {
		p = &pass{channel: c, window: w, rank: rank}
		c.passes[w.id] = p
		if _, worthAsking := c.link.Link.(btl.Granter); worthAsking {
			c.tell(wire.Header{Kind: wire.Attach, Window: w.id})
		}
	}
	return p
}

func (c *channel) granted(window uint64, key []byte) {
	p := c.passes[window]
	if p != nil && c.accessor != nil {
		p.key = slices.Clone(key)
	}
	mapper, maps := c.link.Link.(btl.Mapper)
	if !maps {
		return
	}
	file := mapper.Map(key)
	if file == nil {
		return
	}
	if p == nil || p.file != nil || p.window.err != nil || c.link.Peer.Err() != nil ||
		len(file)%heap.TrailerSize != 0 || len(file)-heap.TrailerSize < p.window.targets[p.rank].size {
		sys.Unmap(file)
		return
	}
	p.file = file
	p.window.setFile(p.rank, file)
}

func (p *pass) unmap() {
	if p.file != nil {
		p.window.setFile(p.rank, nil)
		sys.Unmap(p.file)
		p.file = nil
	}
}

func (c *channel) unmapAll() {
	for _, p := range c.passes {
		p.unmap()
	}
}

// recalled handles Recall and Evict.
func (c *channel) recalled(h *wire.Header) {
	p := c.passes[h.Window]
	if p == nil { // it has gone with its window, and has nothing to wait for
		p = &pass{channel: c, window: &Window{id: h.Window}}
	}
	p.leased = false
	if h.Kind == wire.Evict {
		p.key, p.evicted = nil, true
	} else {
		p.recalled = true
	}
	p.review()
}

func (p *pass) launched(verb btl.Verb) {
	p.transfers++
	if verb.Atomic() {
		p.atomics++
	}
}

func (p *pass) landed(verb btl.Verb) {
	p.transfers--
	if verb.Atomic() {
		p.atomics--
	}
}

// review sends the answers that are due, and drops the pass once it is of no more use.
func (p *pass) review() {
	c, id := p.channel, p.window.id
	if p.recalled && p.atomics == 0 {
		p.recalled = false
		c.tell(wire.Header{Kind: wire.Recalled, Window: id})
	}
	if p.evicted && p.transfers == 0 {
		p.evicted = false
		c.tell(wire.Header{Kind: wire.Evicted, Window: id})
	}
	if p.window.retired && p.ops == 0 {
		p.unmap()
		delete(c.passes, id)
	}
}
