package rma

import (
	"slices"

	"github.com/volley/volley/btl"
	"github.com/volley/volley/internal/rma/heap"
	"github.com/volley/volley/internal/rma/wire"
	"github.com/volley/volley/internal/sys"
)

// An attachment is an origin's way into one member's memory, through one link.
type attachment struct {
	channel *channel
	window  *Window
	rank    int
	ops     int // that have not completed

	file   []byte // what the link has mapped, or
	key    []byte // what its adapter needs
	leased bool   // for atomics too
	epoch  int    // of the link when it last asked for a key

	transfers, atomics int  // with the adapter now; the first counts the second
	recalled, evicted  bool // the target waits to hear that there are none
}

// attach returns the attachment to a window. When it makes one, it asks the target for a key.
func (c *channel) attach(w *Window, rank int) *attachment {
	a := c.attachments[w.id]
	if a == nil {
		a = &attachment{channel: c, window: w, rank: rank}
		c.attachments[w.id], w.attachments[a] = a, true
		a.ask()
	}
	return a
}

// ask drops what the target has granted, and asks anew. A link that has been mended may run through other adapters, or none.
func (a *attachment) ask() {
	c := a.channel
	a.key, a.leased, a.epoch = nil, false, c.link.Epoch()
	if _, worthAsking := c.link.Link.(btl.Granter); worthAsking {
		c.tell(wire.Header{Kind: wire.Attach, Window: a.window.id})
	}
}

func (c *channel) granted(window uint64, key []byte) {
	a := c.attachments[window]
	if a != nil && c.accessor != nil {
		a.key, a.leased = slices.Clone(key), false // a lease from before may be for another adapter
	}
	mapper, maps := c.link.Link.(btl.Mapper)
	if !maps {
		return
	}
	file := mapper.Map(key)
	if file == nil {
		return
	}
	if a == nil || a.file != nil || a.window.err != nil || c.link.Peer.Err() != nil ||
		len(file)%heap.TrailerSize != 0 || len(file)-heap.TrailerSize < a.window.targets[a.rank].size {
		sys.Unmap(file)
		return
	}
	a.file = file
	a.window.setFile(a.rank, file)
}

func (a *attachment) unmap() {
	if a.file != nil {
		a.window.setFile(a.rank, nil)
		sys.Unmap(a.file)
		a.file = nil
	}
}

func (c *channel) unmapAll() {
	for _, a := range c.attachments {
		a.unmap()
	}
}

// recalled handles Recall and Evict.
func (c *channel) recalled(h *wire.Header) {
	a := c.attachments[h.Window]
	if a == nil { // it has gone with its window, and has nothing to wait for
		a = &attachment{channel: c, window: &Window{id: h.Window}}
	}
	a.leased = false
	if h.Kind == wire.Evict {
		a.key, a.evicted = nil, true
	} else {
		a.recalled = true
	}
	a.review()
}

func (a *attachment) transferStarted(verb btl.Verb) {
	a.transfers++
	if verb.Atomic() {
		a.atomics++
	}
}

func (a *attachment) transferEnded(verb btl.Verb) {
	a.transfers--
	if verb.Atomic() {
		a.atomics--
	}
}

// review sends the answers that are due, and drops the attachment once it is of no more use.
func (a *attachment) review() {
	c, id := a.channel, a.window.id
	if a.recalled && a.atomics == 0 {
		a.recalled = false
		c.tell(wire.Header{Kind: wire.Recalled, Window: id})
	}
	if a.evicted && a.transfers == 0 {
		a.evicted = false
		c.tell(wire.Header{Kind: wire.Evicted, Window: id})
	}
	if a.window.retired && a.ops == 0 {
		a.unmap()
		delete(c.attachments, id)
		delete(a.window.attachments, a)
	}
}
