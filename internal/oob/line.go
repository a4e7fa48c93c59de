package oob

import (
	"sync"

	"github.com/volley/volley/internal/secure"
)

// A line is the series of connections for one peer and rail. Only its latest epoch can get one.
type line struct {
	lower   bool       // this end has the lower name
	joining sync.Mutex // held during a Join, so that epochs join in order

	mu     sync.Mutex
	latest *slot
	joined *slot               // the last whose Join succeeded, or nil
	peer   *secure.Fingerprint // of the key with which that was made, if the line can be resumed
}

// slotFrom returns the slot of id's epoch, or of a later one if that has begun. It gives up any earlier one.
func (l *line) slotFrom(id ConnID) *slot {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.latest == nil || l.latest.id.Epoch < id.Epoch {
		if l.latest != nil {
			l.latest.supersede()
		}
		l.latest = newSlot(l, id)
	}
	return l.latest
}

// hasJoined reports whether a Join has succeeded for epoch, or a later one.
func (l *line) hasJoined(epoch uint32) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.joined != nil && l.joined.id.Epoch >= epoch
}

// noteJoin keeps the line for the process that has the key peer, unless that is nil.
func (l *line) noteJoin(s *slot, peer *secure.Fingerprint) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.joined, l.peer = s, peer
}

// recognises says whether conn leads to the process that the line is kept for, or to another. Both are false for a line that
// is free, or nil.
func (l *line) recognises(conn *Conn) (known, impostor bool) {
	if l == nil {
		return false, false
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	known = l.peer != nil && *l.peer == conn.TLS.Peer
	return known, l.peer != nil && !known
}
