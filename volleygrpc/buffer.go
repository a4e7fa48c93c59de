package volleygrpc

import "sync"

// A buffer is scratch memory for one call or frame. Its user leaves in bytes what it has used.
type buffer struct {
	bytes     []byte
	underused int // times in a row
}

// A buffer larger than alwaysKept is dropped once it has been mostly empty mostUnderused times in a row. Otherwise short
// messages would keep the memory of a long one for ever.
const alwaysKept, mostUnderused = 64 << 10, 16

var spareBuffers = sync.Pool{New: func() any { return new(buffer) }}

// newBuffer returns an empty one.
func newBuffer() *buffer { return spareBuffers.Get().(*buffer) }

func (b *buffer) release() {
	b.reset()
	spareBuffers.Put(b)
}

func (b *buffer) reset() {
	switch {
	case cap(b.bytes) <= alwaysKept || len(b.bytes) >= cap(b.bytes)/4:
		b.bytes, b.underused = b.bytes[:0], 0
	case b.underused < mostUnderused:
		b.bytes, b.underused = b.bytes[:0], b.underused+1
	default:
		*b = buffer{}
	}
}
