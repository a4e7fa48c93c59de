// Package match pairs messages with receives by source and tag, in amortised constant time with or without
// wildcards. The package is volley's own, and may change.
//
// Both queues keep their entries in order, and look at the oldest first. That is all that a
// ping-pong or a stream ever needs. Only when the oldest does not fit are entries hashed, each at
// most once per index.
package match

// Any in a field of a receive's Key fits every message.
const Any = -1

// A Key is the source and tag of a message, or those that a receive asks for.
type Key struct{ Source, Tag int32 }

// Fits reports whether a receive for k takes a message with the given key.
func (k Key) Fits(message Key) bool {
	return (k.Source == message.Source || k.Source == Any) && (k.Tag == message.Tag || k.Tag == Any)
}

// A shape says which fields of a Key are wildcards.
type shape uint8

const (
	exact shape = iota
	anySource
	anyTag
	anyBoth
)

func (k Key) shape() shape { return shape(uint32(k.Source)>>31 | uint32(k.Tag)>>31<<1) }

// as returns k with the wildcards of s.
func (k Key) as(s shape) Key {
	if s&anySource != 0 {
		k.Source = Any
	}
	if s&anyTag != 0 {
		k.Tag = Any
	}
	return k
}

// Posted holds receives that wait for a message. The zero Posted is empty.
type Posted[T any] struct {
	queue[T]
	shapes [anyBoth + 1]int // how many receives have each
}

// Add appends a receive.
func (q *Posted[T]) Add(n *Node[T]) {
	q.add(n)
	q.shapes[n.Key.shape()]++
}

// Remove takes out a receive that is in the queue.
func (q *Posted[T]) Remove(n *Node[T]) {
	q.remove(n)
	q.shapes[n.Key.shape()]--
}

// Find returns the earliest receive that fits a message, or nil.
func (q *Posted[T]) Find(message Key) *Node[T] {
	if n := q.oldest; n == nil || n.Key.Fits(message) {
		return n
	}
	if !q.isShort() {
		return q.search(message)
	}
	return q.oldest.nextFitting(message)
}

// nextFitting returns the first receive after n that fits a message, or nil.
func (n *Node[T]) nextFitting(message Key) *Node[T] {
	for n = n.newer; n != nil && !n.Key.Fits(message); {
		n = n.newer
	}
	return n
}

// Take is Find and Remove.
func (q *Posted[T]) Take(message Key) *Node[T] {
	n := q.oldest
	switch {
	case n == nil:
		return nil
	case n.Key.Fits(message):
		if n.serial <= q.indexed {
			q.unindex(n)
		}
	case q.isShort():
		n = n.nextFitting(message)
		if n != nil {
			q.Remove(n)
		}
		return n
	case q.shapes[anySource]|q.shapes[anyTag]|q.shapes[anyBoth] == 0:
		n = q.index(exact).take(message)
		if n == nil {
			return nil
		}
	default:
		n = q.search(message)
		if n == nil {
			return nil
		}
		q.unindex(n)
	}
	q.unlink(n)
	q.shapes[n.Key.shape()]--
	return n
}

// search needs only the exact index, where each receive stands under its own key.
func (q *Posted[T]) search(message Key) (earliest *Node[T]) {
	index := q.index(exact)
	for s, count := range q.shapes {
		if count == 0 {
			continue
		}
		if n := index.first(message.as(shape(s))); n != nil && (earliest == nil || n.serial < earliest.serial) {
			earliest = n
		}
	}
	return earliest
}

// A List keeps nodes in order, and ignores their keys. The zero List is empty.
type List[T any] struct{ queue[T] }

// Add appends a node.
func (q *List[T]) Add(n *Node[T]) { q.add(n) }

// Remove takes out a node that is in the list.
func (q *List[T]) Remove(n *Node[T]) { q.unlink(n) }

// First returns the oldest value. The list must not be empty.
func (q *List[T]) First() T { return q.oldest.Value }

// Unexpected holds messages that wait for a receive. The zero Unexpected is empty.
type Unexpected[T any] struct{ queue[T] }

// Add appends a message, whose key has no wildcard.
func (q *Unexpected[T]) Add(n *Node[T]) { q.add(n) }

// Remove takes out a message that is in the queue.
func (q *Unexpected[T]) Remove(n *Node[T]) { q.remove(n) }

// Find returns the earliest message that a receive takes, or nil.
func (q *Unexpected[T]) Find(receive Key) *Node[T] {
	if n := q.oldest; n == nil || receive.Fits(n.Key) {
		return n
	}
	if !q.isShort() {
		return q.index(receive.shape()).first(receive)
	}
	n := q.oldest.newer
	for n != nil && !receive.Fits(n.Key) {
		n = n.newer
	}
	return n
}
