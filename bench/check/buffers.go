package check

import "github.com/volley/volley"

// A memory is a kind of buffer. Transports move each kind in a different way.
type memory string

const (
	fresh     memory = "a fresh buffer"
	reused    memory = "a reused buffer"
	allocated memory = "memory from Alloc"
)

// buffers are the memory that lasts from one pair to the next. Each has a half to send from, and one to receive in.
type buffers struct {
	reused    []byte
	allocated []byte // nil if there is an allocErr
	allocErr  error
}

func newBuffers(p *volley.Process) *buffers {
	b := &buffers{reused: make([]byte, 2*longestSample)}
	b.allocated, b.allocErr = p.Alloc(2 * longestChecked)
	return b
}

func (b *buffers) take(m memory, size int) (send, recv []byte) {
	both := b.reused
	switch {
	case m == fresh:
		return make([]byte, size), make([]byte, size)
	case m == allocated && b.allocErr == nil:
		both = b.allocated
	}
	return both[:size], both[len(both)/2:][:size]
}

// release puts b in spare if it is idle, and there is room.
func (b *buffers) release(p *volley.Process, spare chan<- *buffers, idle bool) {
	if idle {
		select {
		case spare <- b:
			return
		default:
		}
	}
	_ = p.Free(b.allocated) // it refuses while an operation has the memory
}
