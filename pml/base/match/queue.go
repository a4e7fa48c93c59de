package match

import "iter"

// A Node is embedded in a receive or a message, and is in one queue at a time. Its Key must not
// change meanwhile.
type Node[T any] struct {
	Key   Key
	Value T

	serial       uint64
	older, newer *Node[T]
	place        place[T]          // in the index of exact keys
	wild         *[anyTag]place[T] // in the other two, which few nodes ever join
}

func (n *Node[T]) placeIn(index shape) *place[T] {
	if index == exact {
		return &n.place
	}
	return &n.wild[index-anySource]
}

// A queue keeps nodes in order. Its indexes hold the oldest of them, up to where each was last used.
type queue[T any] struct {
	oldest, newest *Node[T]
	serial         uint64
	indexes        *[anyBoth]table[T] // made on first use
	indexed        uint64             // no node with a higher serial is in any index
}

func (q *queue[T]) add(n *Node[T]) {
	q.serial++
	n.serial, n.older = q.serial, q.newest
	if q.newest == nil {
		q.oldest = n
	} else {
		q.newest.newer = n
	}
	q.newest = n
}

func (q *queue[T]) remove(n *Node[T]) {
	if n.serial <= q.indexed {
		q.unindex(n)
	}
	q.unlink(n)
}

func (q *queue[T]) unindex(n *Node[T]) {
	for s := range q.indexes {
		if index := &q.indexes[s]; n.serial <= index.serial {
			index.remove(index.find(n.Key.as(index.shape)), n)
		}
	}
}

func (q *queue[T]) unlink(n *Node[T]) {
	if n.older == nil {
		q.oldest = n.newer
	} else {
		n.older.newer = n.newer
	}
	if n.newer == nil {
		q.newest = n.older
	} else {
		n.newer.older = n.older
	}
	n.older, n.newer = nil, nil
}

// index brings the index for one shape up to date. The queue must not be empty.
func (q *queue[T]) index(s shape) *table[T] {
	if q.indexes == nil {
		q.indexes = &[anyBoth]table[T]{{shape: exact}, {shape: anySource}, {shape: anyTag}}
	}
	index := &q.indexes[s]
	if n := q.newest; n.serial > index.serial {
		if q.oldest.serial > index.serial { // all are new, so spare the walk back
			n = q.oldest
		}
		for n.older != nil && n.older.serial > index.serial {
			n = n.older
		}
		for ; n != nil; n = n.newer {
			index.add(n)
		}
		index.serial, q.indexed = q.serial, q.serial
	}
	return index
}

// isShort says true only if walking the queue is quicker than hashing it. The queue must not be empty.
func (q *queue[T]) isShort() bool { return q.newest.serial-q.oldest.serial < 8 }

// Empty reports whether the queue holds nothing.
func (q *queue[T]) Empty() bool { return q.oldest == nil }

// All yields every value, oldest first. The loop may remove the one that it was given.
func (q *queue[T]) All() iter.Seq[T] {
	return func(yield func(T) bool) {
		for n := q.oldest; n != nil; {
			next := n.newer
			if !yield(n.Value) {
				return
			}
			n = next
		}
	}
}
