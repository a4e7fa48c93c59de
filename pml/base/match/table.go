package match

import "math/bits"

// A place is where a node stands in one table. The nodes that share a key form a ring, in order: the first one's prev is the
// last. The first ones of a bucket's keys form a chain.
type place[T any] struct{ prev, next, chain *Node[T] }

// A table finds the oldest node under a key. It has at least as many buckets as keys.
type table[T any] struct {
	shape   shape  // nodes stand under their keys with these wildcards
	serial  uint64 // it holds the queue's nodes up to this one
	buckets []*Node[T]
	keys    int
}

const (
	leastBuckets = 16
	keptBuckets  = 1 << 14 // a larger table is given back when it empties
)

// bucket gives consecutive tags consecutive buckets, where they neither collide nor miss the cache. The rest of the key is hashed.
func (t *table[T]) bucket(k Key) **Node[T] {
	const goldenRatio = 0x9e3779b97f4a7c15
	mask := uint64(len(t.buckets) - 1)
	hash := (uint64(uint32(k.Source))<<32 | uint64(uint32(k.Tag))&^mask) * goldenRatio
	return &t.buckets[(hash>>bits.LeadingZeros64(mask)+uint64(k.Tag))&mask]
}

// find returns the pointer to the first node under k, which is nil if there is none.
func (t *table[T]) find(k Key) **Node[T] {
	first := t.bucket(k)
	if t.shape == exact { // which is most often asked
		for *first != nil && (*first).Key != k {
			first = &(*first).place.chain
		}
		return first
	}
	for *first != nil && (*first).Key.as(t.shape) != k {
		first = &(*first).placeIn(t.shape).chain
	}
	return first
}

func (t *table[T]) first(k Key) *Node[T] { return *t.find(k) }

func (t *table[T]) add(n *Node[T]) {
	if t.keys >= len(t.buckets) {
		t.grow()
	}
	if t.shape != exact && n.wild == nil {
		n.wild = new([anyTag]place[T])
	}
	first := t.find(n.Key.as(t.shape))
	if *first == nil {
		*first, *n.placeIn(t.shape) = n, place[T]{prev: n, next: n}
		t.keys++
		return
	}
	head := (*first).placeIn(t.shape)
	*n.placeIn(t.shape) = place[T]{prev: head.prev, next: *first}
	head.prev.placeIn(t.shape).next, head.prev = n, n
}

func (t *table[T]) grow() {
	old := t.buckets
	t.buckets = make([]*Node[T], max(leastBuckets, 2*len(old)))
	for _, n := range old {
		for n != nil {
			p, bucket := n.placeIn(t.shape), t.bucket(n.Key.as(t.shape))
			n, p.chain, *bucket = p.chain, *bucket, n
		}
	}
}

// take removes and returns the first node under a key, or returns nil.
func (t *table[T]) take(k Key) *Node[T] {
	first := t.find(k)
	n := *first
	if n != nil {
		t.remove(first, n)
	}
	return n
}

// remove takes out a node, given what find returns for its key.
func (t *table[T]) remove(first **Node[T], n *Node[T]) {
	p := *n.placeIn(t.shape)
	*n.placeIn(t.shape) = place[T]{}
	if p.next != n {
		next := p.next.placeIn(t.shape)
		p.prev.placeIn(t.shape).next, next.prev = p.next, p.prev
		if *first == n {
			*first, next.chain = p.next, p.chain
		}
		return
	}
	*first = p.chain
	t.keys--
	if t.keys == 0 && len(t.buckets) > keptBuckets {
		t.buckets = nil
	}
}
