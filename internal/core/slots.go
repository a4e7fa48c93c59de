package core

import "iter"

// Slots names values by index and generation, so that a peer can refer to them and a stale or
// invented id finds nothing. An id is never zero. The zero Slots is empty.
type Slots[T any] struct {
	slots []slot[T]
	free  []uint32
}

type slot[T any] struct {
	generation uint32 // odd while in use
	value      T
}

// Add stores value, and returns its id.
func (t *Slots[T]) Add(value T) (id uint64) {
	if len(t.free) == 0 {
		t.free = append(t.free, uint32(len(t.slots)))
		t.slots = append(t.slots, slot[T]{})
	}
	index := t.free[len(t.free)-1]
	t.free = t.free[:len(t.free)-1]
	s := &t.slots[index]
	s.generation++
	s.value = value
	return uint64(s.generation)<<32 | uint64(index)
}

func (t *Slots[T]) find(id uint64) *slot[T] {
	index, generation := uint32(id), uint32(id>>32)
	if int(index) < len(t.slots) && generation&1 == 1 && t.slots[index].generation == generation {
		return &t.slots[index]
	}
	return nil
}

// Get returns the value with the given id, if it is still there.
func (t *Slots[T]) Get(id uint64) (value T, ok bool) {
	if s := t.find(id); s != nil {
		return s.value, true
	}
	return value, false
}

// Remove forgets id, if it is still there.
func (t *Slots[T]) Remove(id uint64) {
	if s := t.find(id); s != nil {
		*s = slot[T]{generation: s.generation + 1}
		t.free = append(t.free, uint32(id))
	}
}

// Len returns the number of values.
func (t *Slots[T]) Len() int { return len(t.slots) - len(t.free) }

// All yields every value. The loop may remove them.
func (t *Slots[T]) All() iter.Seq[T] {
	return func(yield func(T) bool) {
		for i := range t.slots {
			if s := &t.slots[i]; s.generation&1 == 1 && !yield(s.value) {
				return
			}
		}
	}
}
