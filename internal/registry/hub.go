package registry

import (
	"io"
	"maps"
	"slices"
	"sync"
)

// An Uplink leads towards the store. It is safe for concurrent use.
type Uplink interface {
	// Send forwards a request, in order. It never blocks, but the answer may arrive before it returns.
	Send(Message)
	Close() error
}

// A Hub lets many clients, or other hubs, share an uplink. It is safe for concurrent use.
type Hub struct {
	up Uplink

	mu     sync.Mutex
	routes map[uint64]*Branch // by owner
	loss   *Message           // once the uplink is lost
}

// NewHub returns a hub whose uplink is made by open. The uplink must pass its answers to answer.
func NewHub(open func(answer func(Message)) Uplink) *Hub {
	h := &Hub{routes: map[uint64]*Branch{}}
	h.up = open(h.route)
	return h
}

// Close closes the uplink.
func (h *Hub) Close() error { return h.up.Close() }

func (h *Hub) route(m Message) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if b := h.routes[m.Owner]; b != nil {
		b.answer(m)
		if id, leaving := b.leaving[m.Owner]; leaving && id == m.ID {
			b.forget(m.Owner)
		}
	} else if m.Owner == 0 && m.Kind >= lost && h.loss == nil {
		if m.Kind != unreachable { // which may pass
			h.loss = &m
		}
		told := map[*Branch]bool{}
		for _, b := range h.routes {
			if !told[b] {
				told[b] = true
				b.answer(m)
			}
		}
	}
}

// A Branch is a hub's state for one client or connection. Its methods must be called one at a time.
type Branch struct {
	hub    *Hub
	answer func(Message)

	// The hub's lock guards these.
	owners  map[uint64]bool
	leaving map[uint64]uint64 // the ID of each owner's leave
}

// Branch returns a new branch. answer must neither block nor call the hub.
func (h *Hub) Branch(answer func(Message)) *Branch {
	return &Branch{hub: h, answer: answer, owners: map[uint64]bool{}, leaving: map[uint64]uint64{}}
}

// Send forwards a request to the uplink, and drops any other message. It never blocks.
func (b *Branch) Send(m Message) {
	if !m.Kind.isRequest() || m.Owner == 0 {
		return
	}
	h := b.hub
	h.mu.Lock()
	if h.loss != nil {
		b.answer(*h.loss)
		h.mu.Unlock()
		return
	}
	h.routes[m.Owner], b.owners[m.Owner] = b, true
	if m.Kind == leave {
		b.leaving[m.Owner] = m.ID
	}
	h.mu.Unlock()
	h.up.Send(m)
}

func (b *Branch) forget(owner uint64) {
	delete(b.hub.routes, owner)
	delete(b.owners, owner)
	delete(b.leaving, owner)
}

// Close removes the names and waits of every owner that used the branch. It does nothing on a nil branch.
func (b *Branch) Close() {
	if b == nil {
		return
	}
	b.hub.mu.Lock()
	gone := slices.Collect(maps.Keys(b.owners))
	for _, owner := range gone {
		b.forget(owner)
	}
	b.hub.mu.Unlock()
	for _, owner := range gone {
		b.hub.up.Send(Message{Kind: leave, Owner: owner})
	}
}

// Serve serves conn as a branch until it ends or breaks the protocol, and then closes it.
func (h *Hub) Serve(conn io.ReadWriteCloser) {
	out := newOutbox()
	b := h.Branch(out.add)
	defer b.Close()
	_ = out.run(conn, b.Send) // its owners leave, whatever the cause
}
