package ring

// BounceSize is the size of one bounce buffer.
const BounceSize = 128 << 10

// BounceBuffers are two shared buffers for messages of middling length. Whoever reads a message from one owns it
// afterwards. So a reply is written to the cache lines that its request has just brought to this core, where a
// ring's lines would first have to be taken from the peer's. The zero value has no buffers.
type BounceBuffers struct {
	memory []byte
	held   [2]int // offsets in memory, the latest to come last
	count  int
}

// NewBounceBuffers takes 2*BounceSize bytes of shared memory, or none. Exactly one process of the pair is first.
// Each starts with one buffer.
func NewBounceBuffers(memory []byte, first bool) BounceBuffers {
	b := BounceBuffers{memory: memory, count: min(len(memory), 1)}
	if !first {
		b.held[0] = BounceSize
	}
	return b
}

// Give hands the peer the buffer that came last, for a message of the given length. The peer knows it by its offset.
func (b *BounceBuffers) Give(length int) (buf []byte, offset int, ok bool) {
	if b.count == 0 || length > BounceSize {
		return nil, 0, false
	}
	b.count--
	offset = b.held[b.count]
	return b.memory[offset:][:length], offset, true
}

// Part returns bytes of a buffer that the peer has filled, or nil if they are not all in one such buffer.
func (b *BounceBuffers) Part(offset, length int) []byte {
	start := offset &^ (BounceSize - 1)
	if offset < 0 || offset >= len(b.memory) || length < 0 || length > start+BounceSize-offset ||
		b.count == len(b.held) || b.count == 1 && b.held[0] == start {
		return nil
	}
	return b.memory[offset:][:length]
}

// Keep takes ownership of the buffer of a Part, once its whole message has been read.
func (b *BounceBuffers) Keep(offset int) {
	b.held[b.count] = offset &^ (BounceSize - 1)
	b.count++
}
