package registry

import (
	"fmt"

	"github.com/volley/volley/internal/core"
	"github.com/volley/volley/internal/notice"
)

// A holder is the extra state of the member that holds the store. That member's lock guards it.
type holder struct {
	store      *store
	owners     map[uint64]int // each owner's rank
	lastServed map[int]uint64 // the number of each rank's last request
	served     map[int]bool   // the ranks that have asked here
}

func (m *member) newHolder() *holder {
	h := &holder{owners: map[uint64]int{}, lastServed: map[int]uint64{}, served: map[int]bool{}}
	h.store = newStore(func(a Message) {
		if rank, known := h.owners[a.Owner]; known && m.holder == h {
			m.notify(rank, answered, 0, a)
		}
	})
	return h
}

// hold opens the tunnel to the likely successor now, so that a handover can leave even while that is not running.
func (m *member) hold(h *holder) {
	m.holder = h
	if next := m.self + 1; next < m.channel.Group.Size() && !m.hasLeft(next) {
		m.notify(next, watch, 0, Message{})
	}
}

func (m *member) serve(source int, r request) {
	if m.holder == nil && m.self == 0 && !m.closing {
		m.hold(m.newHolder())
	}
	h := m.holder
	switch {
	case h == nil && m.closing:
		m.notify(source, moved, 0, Message{})
	case h == nil:
		m.notify(source, missing, 0, Message{})
	case m.hasLeft(source): // the sender is gone, so nothing would ever remove its names
	case m.closing:
		h.served[source] = true // it will be told to ask the successor
	case r.Kind.changes() && r.number <= h.lastServed[source]:
		m.notify(source, answered, 0, r.requestID().answer(lost, 0, "the rank that held the job's registry died with the answer"))
	default:
		h.served[source], h.owners[r.Owner], h.lastServed[source] = true, source, max(r.number, h.lastServed[source])
		h.store.Send(r.Message)
		if r.Kind == leave {
			delete(h.owners, r.Owner)
		}
	}
}

// drop removes the names and waits of a rank that is gone.
func (h *holder) drop(rank int) {
	if _, known := h.lastServed[rank]; !known {
		return
	}
	delete(h.lastServed, rank)
	delete(h.served, rank)
	for owner, through := range h.owners {
		if through == rank {
			delete(h.owners, owner)
			h.store.Send(Message{Kind: leave, Owner: owner})
		}
	}
}

// Close implements Uplink. What it would do is done by retire.
func (*member) Close() error { return nil }

// retire hands the registry over, if this rank holds it and another is open.
func (m *member) retire(patience *core.Patience) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.closing = true
	if m.holder == nil || m.gone[m.self] == core.Failed {
		return nil
	}
	m.holder.drop(m.self)
	err := m.findSuccessor(patience)
	for rank := range m.holder.served {
		m.notify(rank, moved, 0, Message{})
	}
	m.holder = nil
	return err
}

// findSuccessor offers the registry to each later rank until one accepts. It does not skip a rank that fails to reply,
// since there would be two holders if that rank resumed.
func (m *member) findSuccessor(patience *core.Patience) error {
	for successor := m.self + 1; successor < m.channel.Group.Size() && !m.replies[successor-1]; successor++ {
		if m.hasLeft(successor) {
			continue
		}
		delete(m.gone, successor)
		m.handOver(successor)
		m.mu.Unlock()
		inTime := core.AwaitSignal(patience, m.channel.Group.Name(successor), m.wake, func(bool) bool { return m.hasRepliedOrLeft(successor) })
		m.mu.Lock()
		if !inTime {
			return fmt.Errorf("rank %d has not taken over the job's registry: %w", successor, patience.Err())
		}
	}
	return nil
}

func (m *member) hasRepliedOrLeft(successor int) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	_, replied := m.replies[successor]
	return replied || m.gone[successor] != core.Present
}

func (m *member) handOver(successor int) {
	h := m.holder
	for rank, number := range h.lastServed {
		m.notify(successor, handoverMark, number, Message{Kind: done, Number: int64(rank)})
	}
	for _, r := range h.store.contents() {
		m.notify(successor, handoverEntry, uint64(h.owners[r.Owner]), r)
	}
	m.notify(successor, handoverEnd, 0, Message{})
}

// receiveHandover handles the next notice of a handover. Waits are not handed over: their callers ask again.
func (m *member) receiveHandover(source int, n notice.Notice, body Message) {
	if m.incoming[source] == nil {
		m.incoming[source] = m.newHolder()
	}
	h, size := m.incoming[source], uint64(m.channel.Group.Size())
	switch {
	case n.Kind == handoverMark && uint64(body.Number) < size:
		h.lastServed[int(body.Number)] = n.Number
	case n.Kind == handoverEntry && n.Number < size:
		h.store.Send(body)
		if body.Kind == publish {
			h.owners[body.Owner] = int(n.Number)
		}
	case n.Kind == handoverEnd && (m.closing || m.holder != nil):
		delete(m.incoming, source)
		m.notify(source, declined, 0, Message{})
	case n.Kind == handoverEnd:
		delete(m.incoming, source)
		m.hold(h)
		m.notify(source, accepted, 0, Message{})
		for _, rank := range h.owners {
			if m.hasLeft(rank) {
				h.drop(rank)
			} else {
				m.notify(rank, watch, 0, Message{})
			}
		}
	}
}
