// Package monitor counts the messages that a process sends to each peer. All of it is safe for concurrent
// use. The package is volley's own, and may change.
package monitor

import (
	"maps"
	"sync"
	"sync/atomic"

	"github.com/volley/volley/internal/core"
)

// A Ledger holds one kind of traffic, over all communicators. The zero Ledger is empty.
type Ledger struct {
	mu    sync.Mutex
	peers map[core.Name]*counter
}

func (l *Ledger) counter(peer core.Name) *counter {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.peers == nil {
		l.peers = map[core.Name]*counter{}
	}
	if l.peers[peer] == nil {
		l.peers[peer] = &counter{}
	}
	return l.peers[peer]
}

// counters is a copy, so that reading them all does not hold up a first send.
func (l *Ledger) counters() map[core.Name]*counter {
	l.mu.Lock()
	defer l.mu.Unlock()
	return maps.Clone(l.peers)
}

// Read returns the traffic to each peer that has had any.
func (l *Ledger) Read() map[core.Name]core.Traffic {
	all := map[core.Name]core.Traffic{}
	for peer, c := range l.counters() {
		if traffic := c.read(); traffic.Messages > 0 {
			all[peer] = traffic
		}
	}
	return all
}

// Reset starts every count again from zero.
func (l *Ledger) Reset() {
	for _, c := range l.counters() {
		c.reset()
	}
}

const pageSize = 64

type page [pageSize]atomic.Pointer[counter]

// An Index finds the counters of one communicator's ranks without a lock or a hash.
type Index struct {
	pages  []atomic.Pointer[page] // filled on first use
	ledger *Ledger
	group  core.Group
}

// Index returns the index for ranks that name members of group.
func (l *Ledger) Index(group core.Group) Index {
	return Index{make([]atomic.Pointer[page], (group.Size()+pageSize-1)/pageSize), l, group}
}

// Count adds a message to a rank.
func (x *Index) Count(rank, length int) {
	if p := x.pages[uint(rank)/pageSize].Load(); p != nil {
		if c := p[uint(rank)%pageSize].Load(); c != nil {
			c.add(length)
			return
		}
	}
	x.enter(rank).add(length)
}

func (x *Index) enter(rank int) *counter {
	slot := &x.pages[rank/pageSize]
	if slot.Load() == nil {
		slot.CompareAndSwap(nil, &page{})
	}
	c := x.ledger.counter(x.group.Name(rank))
	slot.Load()[rank%pageSize].Store(c)
	return c
}
