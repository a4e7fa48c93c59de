package rma

import (
	"github.com/volley/volley/btl"
	"github.com/volley/volley/internal/rma/wire"
)

// An adapter's atomics are not atomic against a processor's, or another adapter's. So only one of them at a
// time may do atomics on a member's memory, and the member decides which.
//
// An origin sends its atomics as frames until it is told otherwise. While all such frames come through
// one adapter, each sender is leased that adapter. The first that comes another way, the member's own
// included, waits while the leases are recalled. From then on, for good,
// processors do all atomics, through a mapping or for a frame.
type lease struct {
	adapter   string
	lessees   map[*channel]bool
	recalling bool
	held      []heldAtomic
}

type heldAtomic struct {
	from *channel
	wire.Header
}

func (c *channel) serveAtomic(h *wire.Header) {
	w, refusal := c.admit(h, btl.WordSize)
	switch {
	case w == nil:
		c.tell(refusal)
	case w.mode().Load() == anyAccess:
		verb := btl.FetchAdd
		if h.Kind == wire.CompareSwap {
			verb = btl.CompareSwap
		}
		c.tell(wire.Header{Kind: wire.Fetched, Op: h.Op, A: apply(w.own.Memory[h.Offset:], verb, h.A, h.B)})
	case w.leaseTo(c):
		c.tell(wire.Header{Kind: wire.Leased, Op: h.Op})
	default:
		w.held = append(w.held, heldAtomic{c, *h})
		w.recall()
	}
}

func (w *Window) leaseTo(c *channel) bool {
	if w.recalling || !c.keys[w] {
		return false
	}
	adapter := c.accessor.Adapter()
	if adapter == "" || w.adapter != "" && w.adapter != adapter {
		return false
	}
	if w.lessees == nil {
		w.adapter, w.lessees = adapter, map[*channel]bool{}
	}
	w.lessees[c] = true
	return true
}

func (w *Window) recall() {
	if !w.recalling {
		w.recalling = true
		for c := range w.lessees {
			c.tell(wire.Header{Kind: wire.Recall, Window: w.id})
		}
	}
	w.endLeaseIfRecalled()
}

// recalled notes that c's peer has no lease.
func (w *Window) recalled(c *channel) {
	delete(w.lessees, c)
	w.endLeaseIfRecalled()
}

func (w *Window) endLeaseIfRecalled() {
	if w.recalling && len(w.lessees) == 0 && !w.retired {
		w.mode().CompareAndSwap(noAtomics, anyAccess)
		if w.mode().Load() == anyAccess {
			w.serveHeld()
		}
	}
}

// serveHeld leaves out the atomics of links that have ended, whose origins have been told that they failed.
func (w *Window) serveHeld() {
	held := w.held
	w.held = nil
	for _, h := range held {
		if w.service.channels[h.from.link] == h.from {
			h.from.serveAtomic(&h.Header)
		}
	}
}
