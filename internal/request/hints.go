package request

import (
	"context"
	"math/bits"
	"time"

	"github.com/volley/volley/internal/core"
	"github.com/volley/volley/internal/progress"
	"github.com/volley/volley/internal/sys"
)

// longestSearched is the longest slice that WaitAny goes through at every call.
const longestSearched = 256

// hints say where in a long slice WaitAny should look, so that a loop over it takes linear time. The slice is the caller's, who may
// change it between calls. So each hint is checked, and the whole slice is searched before WaitAny sleeps.
//
// Positions count back from the end of the slice's capacity, which stays the same when it is resliced.
type hints struct {
	end       uintptr            // the address of that end
	positions core.Queue[uint32] // of elements that have finished, or that the caller may have replaced
	calls     int                // until the next search, so that no new element is passed over for ever
	waiter    *progress.Waiter   // polls for the next hint
	limit     pollLimit
}

func (op *Op) leaveHint() {
	op.hints.positions.Push(op.position)
	op.position = 0
	if w := op.hints.waiter; w != nil {
		op.engine.Interrupt(w)
	}
}

// A pollLimit is a context for Engine.Wait alone. It ends polling at a given time, and allows no sleep, so it needs no timer.
type pollLimit struct{ end time.Time }

func (l *pollLimit) Deadline() (time.Time, bool) { return l.end, true }
func (*pollLimit) Done() <-chan struct{}         { return closedChannel }
func (*pollLimit) Value(any) any                 { return nil }

func (l *pollLimit) Err() error {
	if time.Until(l.end) > 0 {
		return nil
	}
	return context.DeadlineExceeded
}

func endOf[H handle](handles []H) uintptr {
	return sys.Address(handles) + uintptr(cap(handles)*sys.Sizeof[H]())
}

// findFinished returns the index of an element that is neither zero nor pending, or -1.
func findFinished[H handle](ctx context.Context, handles []H) int {
	sample := sampler[H]{handles: handles}
	index := sample.next()
	if index < 0 || Handle(handles[index]).fixed() {
		return index
	}
	engine := Handle(handles[index]).op.engine
	engine.Lock()
	defer engine.Unlock()
	s := search[H]{handles, engine, sample.hints(engine, index)}
	if s.calls > 0 {
		s.calls--
		index = s.takeHint()
		if index < 0 && s.waiter == nil && ctx.Err() == nil {
			s.poll()
			index = s.takeHint()
		}
		if index >= 0 {
			return index
		}
	}
	return s.all()
}

// A sampler finds elements that are not zero. It steps by the golden ratio, which soon hits what is left wherever that lies.
type sampler[H handle] struct {
	handles []H
	steps   uint64
}

// next returns an index, or -1 once it has taken as many steps as there are elements.
func (s *sampler[H]) next() int {
	const goldenRatio = 0x9e3779b97f4a7c15
	for length := uint64(len(s.handles)); s.steps < length; {
		index, _ := bits.Mul64(s.steps*goldenRatio, length)
		s.steps++
		if Handle(s.handles[index]).op != nil {
			return int(index)
		}
	}
	return -1
}

// hints returns the slice's, if the element at index or one of the next few knows them, and else new ones.
func (s *sampler[H]) hints(engine *progress.Engine, index int) *hints {
	const tries = 8
	end := endOf(s.handles)
	for try := 0; try < tries && index >= 0; try++ {
		if op := Handle(s.handles[index]).op; op.engine == engine && op.hints != nil && op.hints.end == end {
			return op.hints
		}
		index = s.next()
	}
	return &hints{end: end}
}

// A search holds its engine's lock, and passes over the operations of others.
type search[H handle] struct {
	handles []H
	engine  *progress.Engine
	*hints
}

// look reports whether an element has finished. If it is pending, it will leave a hint when it does.
func (s search[H]) look(index int) bool {
	h := Handle(s.handles[index])
	switch {
	case h.fixed():
		return h.op != nil
	case h.op.engine != s.engine:
		return false
	case h.gen != h.op.generation:
		return true
	}
	h.op.hints = s.hints
	if !h.op.done {
		h.op.position = uint32(cap(s.handles) - index)
	}
	return h.op.done
}

// takeHint returns the index of an element that has finished, or -1 when it has used up the hints.
func (s search[H]) takeHint() int {
	for s.positions.Len() > 0 {
		position := s.positions.Pop()
		if index := cap(s.handles) - int(position); uint(index) < uint(len(s.handles)) && s.look(index) {
			s.positions.Push(position) // the caller may put a new request there
			return index
		}
	}
	return -1
}

// poll waits for a hint, for about as long as it would take to search the slice and to set up a wait for all of it.
func (s search[H]) poll() {
	const timePerElement = 32 * time.Nanosecond
	s.limit.end = time.Now().Add(time.Duration(len(s.handles)) * timePerElement)
	s.waiter = s.engine.NewWaiter()
	s.waiter.Expect()
	s.engine.Wait(&s.limit, s.waiter)
	s.waiter = nil
}

// all looks at every element, and then calls takeHint.
func (s search[H]) all() int {
	for s.positions.Len() > 0 {
		s.positions.Pop()
	}
	for index := range s.handles {
		if s.look(index) {
			s.positions.Push(uint32(cap(s.handles) - index))
		}
	}
	s.calls = len(s.handles)
	return s.takeHint()
}
