package rma

import (
	"github.com/volley/volley/btl"
	"github.com/volley/volley/internal/rma/wire"
)

// A read is the answer to a Get.
type read struct {
	window *Window
	op     uint64
	data   []byte
	sent   int
}

// windowFor returns the window with an id, if the peer may use it.
func (c *channel) windowFor(id uint64) *Window {
	s := c.service
	if w := s.windows[id]; w != nil && !w.retired && s.stopped == nil && w.group.Has(c.link.Peer.Name) {
		return w
	}
	return nil
}

// admit returns the window that holds length bytes at h's offset, or else the refusal to send.
func (c *channel) admit(h *wire.Header, length int) (*Window, wire.Header) {
	refusal := wire.Header{Kind: wire.Outside, Op: h.Op, A: uint64(length)}
	atomic := h.Kind == wire.FetchAdd || h.Kind == wire.CompareSwap
	switch w := c.windowFor(h.Window); {
	case w == nil:
		refusal.Kind = wire.Missing
	case length > 0 && holds(len(w.own.Memory), int(h.Offset), length) && (!atomic || h.Offset%btl.WordSize == 0):
		return w, wire.Header{}
	}
	return nil, refusal
}

// serve handles what an origin sends, but for data.
func (c *channel) serve(h *wire.Header) {
	switch h.Kind {
	case wire.Attach:
		c.grant(h.Window)
	case wire.Get:
		w, refusal := c.admit(h, int(h.A))
		if w == nil {
			c.tell(refusal)
			return
		}
		w.uses++
		c.reads.Push(read{window: w, op: h.Op, data: w.own.Memory[h.Offset:][:h.A]})
		c.schedule()
	case wire.FetchAdd, wire.CompareSwap:
		c.serveAtomic(h)
	default:
		if w := c.service.windows[h.Window]; w != nil && h.Kind == wire.Recalled {
			w.recalled(c)
		} else if w != nil {
			w.evicted(c)
		}
	}
}

// grant says nothing if it cannot, and the origin goes on sending frames.
func (c *channel) grant(id uint64) {
	w := c.windowFor(id)
	granter, grants := c.link.Link.(btl.Granter)
	if w == nil || !grants {
		return
	}
	key := granter.Grant(w.own.File)
	if w.holders[c] {
		c.keys[w] = key != nil
	}
	if key != nil {
		if c.accessor != nil {
			w.holders[c], c.keys[w] = true, true
		}
		c.controls.Push(control{wire.Header{Kind: wire.Granted, Window: id}, key})
		c.schedule()
	}
}

// evicted notes that c's peer can no longer reach the memory through an adapter.
func (w *Window) evicted(c *channel) {
	delete(w.holders, c)
	delete(c.keys, w)
	w.recalled(c)
	w.review()
}

func (c *channel) placePut(h *wire.Header, size int) ([]byte, piece) {
	w, refusal := c.admit(h, size)
	if w == nil {
		return nil, piece{answer: refusal}
	}
	w.uses++
	return w.own.Memory[h.Offset:][:size], piece{window: w, answer: wire.Header{Kind: wire.Stored, Op: h.Op, A: uint64(size)}}
}

// sendRead sends the next piece of the oldest read, and returns its size.
func (c *channel) sendRead() int {
	if c.reads.Len() == 0 {
		return 0
	}
	r := c.reads.At(0)
	size, borrowed := c.sendPiece(&wire.Header{Kind: wire.Data, Op: r.op, Offset: uint64(r.sent)}, r.data[r.sent:], r.window)
	if borrowed {
		r.window.uses++
	}
	r.sent += size
	if r.sent == len(r.data) {
		c.reads.Pop().window.endUse()
	}
	return size
}
