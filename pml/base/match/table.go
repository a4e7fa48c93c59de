package match

import "math/bits"

// A ring links the nodes that share a key, in order: the first one's prev is the last.
type ring[T any] struct{ prev, next *Node[T] }

// A table finds the oldest node under a key. It probes linearly, and is at most half full.
type table[T any] struct {
	shape   shape  // nodes stand under their keys with these wildcards
	serial  uint64 // it holds the queue's nodes up to this one
	entries []entry[T]
	used    int
}

type entry[T any] struct {
	key   Key
	first *Node[T] // nil in a vacant entry
}

const (
	leastEntries = 16
	keptEntries  = 1 << 14 // a larger table is given back when it empties
)

// home keeps four tags in a row on one cache line.
func (t *table[T]) home(k Key) int {
	const goldenRatio = 0x9e3779b97f4a7c15
	hash := (uint64(uint32(k.Source))<<32 | uint64(uint32(k.Tag)>>2)) * goldenRatio
	return int(hash>>bits.LeadingZeros64(uint64(len(t.entries)-1))) ^ int(k.Tag&3)
}

// find returns the position of k, or of the vacancy where it belongs.
func (t *table[T]) find(k Key) int {
	i := t.home(k)
	for t.entries[i].first != nil && t.entries[i].key != k {
		i = (i + 1) & (len(t.entries) - 1)
	}
	return i
}

func (t *table[T]) first(k Key) *Node[T] { return t.entries[t.find(k)].first }

func (t *table[T]) add(n *Node[T]) {
	if 2*t.used >= len(t.entries) {
		t.grow()
	}
	key := n.Key.as(t.shape)
	e := &t.entries[t.find(key)]
	if e.first == nil {
		*e, n.twins[t.shape] = entry[T]{key, n}, ring[T]{n, n}
		t.used++
		return
	}
	last := e.first.twins[t.shape].prev
	n.twins[t.shape] = ring[T]{last, e.first}
	last.twins[t.shape].next, e.first.twins[t.shape].prev = n, n
}

func (t *table[T]) grow() {
	old := t.entries
	t.entries = make([]entry[T], max(leastEntries, 2*len(old)))
	for _, e := range old {
		if e.first != nil {
			t.entries[t.find(e.key)] = e
		}
	}
}

// take removes and returns the first node under a key, or returns nil.
func (t *table[T]) take(k Key) *Node[T] {
	i := t.find(k)
	n := t.entries[i].first
	if n != nil {
		t.removeAt(i, n)
	}
	return n
}

// removeAt removes a node that stands in entry i.
func (t *table[T]) removeAt(i int, n *Node[T]) {
	twins := n.twins[t.shape]
	n.twins[t.shape] = ring[T]{}
	if twins.next == n {
		t.vacate(i)
		return
	}
	twins.prev.twins[t.shape].next, twins.next.twins[t.shape].prev = twins.next, twins.prev
	if t.entries[i].first == n {
		t.entries[i].first = twins.next
	}
}

// vacate empties an entry, and moves up those that had to probe past it.
func (t *table[T]) vacate(hole int) {
	mask := len(t.entries) - 1
	for i := (hole + 1) & mask; t.entries[i].first != nil; i = (i + 1) & mask {
		if (i-t.home(t.entries[i].key))&mask >= (i-hole)&mask {
			t.entries[hole], hole = t.entries[i], i
		}
	}
	t.entries[hole] = entry[T]{}
	t.used--
	if t.used == 0 && len(t.entries) > keptEntries {
		t.entries = nil
	}
}
