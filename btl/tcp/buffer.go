package tcp

const (
	// bufferSize holds the longest frame, with room to spare for what follows it.
	bufferSize = 80 << 10
	// maxSpareBuffers bounds what a transport keeps after a burst.
	maxSpareBuffers = 32
)

// A pool holds the buffers that no link is using, with the one most likely to be cached on top.
type pool []*[bufferSize]byte

// A buffer is a queue of bytes. It borrows its memory only while it is not empty, so that a quiet
// link has none.
type buffer struct {
	memory     *[bufferSize]byte
	head, tail int
}

func (b *buffer) len() int { return b.tail - b.head }

func (b *buffer) bytes() []byte {
	if b.memory == nil {
		return nil
	}
	return b.memory[b.head:b.tail]
}

// borrow makes sure that the buffer has memory.
func (b *buffer) borrow(p *pool) {
	if b.memory != nil {
		return
	}
	if last := len(*p) - 1; last >= 0 {
		b.memory, *p = (*p)[last], (*p)[:last]
	} else {
		b.memory = new([bufferSize]byte)
	}
}

// space returns the free bytes at the end, and moves the contents if those are fewer than want.
func (b *buffer) space(want int) []byte {
	if bufferSize-b.tail < want && b.head > 0 {
		b.head, b.tail = 0, copy(b.memory[:], b.bytes())
	}
	return b.memory[b.tail:]
}

// write appends data, which must fit.
func (b *buffer) write(data []byte) { b.tail += copy(b.space(len(data)), data) }

// consume drops n bytes from the front, and gives the memory back if none are left.
func (b *buffer) consume(n int, p *pool) {
	b.head += n
	if b.head == b.tail && b.memory != nil {
		if len(*p) < maxSpareBuffers {
			*p = append(*p, b.memory)
		}
		*b = buffer{}
	}
}
