package ob1

import "math/bits"

// The pools are plain lists under the engine's lock. They are bounded, so that a peak does not
// hold its memory for good, and whatever does not come back is left to the collector.

const mostFreeOps = 1 << 13

type freeList[T any] struct{ free []*T }

// get returns nil if the list is empty.
func (f *freeList[T]) get() *T {
	last := len(f.free) - 1
	if last < 0 {
		return nil
	}
	item := f.free[last]
	f.free[last], f.free = nil, f.free[:last]
	return item
}

func (f *freeList[T]) put(item *T) {
	if len(f.free) < mostFreeOps {
		f.free = append(f.free, item)
	}
}

const leastClass = 5

// A messagePool keeps messages with their storage, whose size is a power of two.
type messagePool struct {
	classes     [bits.UintSize][]*message
	held, limit int
}

func classOf(size int) int { return bits.Len(uint(max(size, 1<<leastClass) - 1)) }

// get returns a message whose data has the given length.
func (p *messagePool) get(size int) *message {
	class := classOf(size)
	free := p.classes[class]
	if len(free) == 0 {
		m := &message{data: make([]byte, size, 1<<class)}
		m.node.Value = m
		return m
	}
	m := free[len(free)-1]
	free[len(free)-1], p.classes[class] = nil, free[:len(free)-1]
	p.held -= cost(cap(m.data))
	m.data = m.data[:size]
	return m
}

func (p *messagePool) put(m *message) {
	size := cap(m.data)
	if p.held+cost(size) > p.limit {
		p.evictOtherThan(classOf(size))
	}
	if p.held+cost(size) <= p.limit {
		m.from, m.comm = nil, nil
		p.held += cost(size)
		p.classes[classOf(size)] = append(p.classes[classOf(size)], m)
	}
}

// evictOtherThan makes room when a program has moved on to another size.
func (p *messagePool) evictOtherThan(keep int) {
	if p.held == len(p.classes[keep])*cost(1<<keep) {
		return
	}
	for class, free := range p.classes {
		if class != keep {
			p.held -= len(free) * cost(1<<class)
			p.classes[class] = nil
		}
	}
}
