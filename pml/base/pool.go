package base

import (
	"math/bits"

	"github.com/volley/volley/internal/sys/cacheline"
)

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
	classes     [bits.UintSize][]*Message
	held, limit int
}

func classOf(size int) int { return bits.Len(uint(max(size, 1<<leastClass) - 1)) }

// GetMessage returns a message whose Data has the given length, and whose Envelope the caller sets.
func (l *Layer) GetMessage(size int) *Message {
	p, class := &l.messages, classOf(size)
	free := p.classes[class]
	if len(free) == 0 {
		m := l.protocol.NewMessage()
		m.node.Value, m.Data = m, make([]byte, size, 1<<class)
		return m
	}
	m := free[len(free)-1]
	free[len(free)-1], p.classes[class] = nil, free[:len(free)-1]
	p.held -= Cost(cap(m.Data))
	m.Data = m.Data[:size]
	return m
}

// CopyOf returns a message whose Data is a copy of b.
func (l *Layer) CopyOf(b []byte) *Message {
	m := l.GetMessage(len(b))
	cacheline.Copy(m.Data, b)
	return m
}

// LongCopyOf is CopyOf for bytes that only the caller uses. It releases the lock while it copies.
func (l *Layer) LongCopyOf(b []byte) *Message {
	m := l.GetMessage(len(b))
	l.Engine.Unlock()
	cacheline.Copy(m.Data, b)
	l.Engine.Lock()
	return m
}

// Recycle takes a message back, unless its Data has been set to nil.
func (l *Layer) Recycle(m *Message) {
	p, size := &l.messages, cap(m.Data)
	if size == 0 {
		return
	}
	if p.held+Cost(size) > p.limit {
		p.evictOtherThan(classOf(size))
	}
	if p.held+Cost(size) <= p.limit {
		m.From, m.Comm = nil, nil
		p.held += Cost(size)
		p.classes[classOf(size)] = append(p.classes[classOf(size)], m)
	}
}

// evictOtherThan makes room when a program has moved on to another size.
func (p *messagePool) evictOtherThan(keep int) {
	if p.held == len(p.classes[keep])*Cost(1<<keep) {
		return
	}
	for class, free := range p.classes {
		if class != keep {
			p.held -= len(free) * Cost(1<<class)
			p.classes[class] = nil
		}
	}
}
