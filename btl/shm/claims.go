//go:build linux

package shm

// claims is the one word through which two processes divide a copy. The reader takes chunks from the front, and the
// sender from the back, one at a time:
//
//	| serial: 23 bits | busy: 1 | front: 20 | back: 20 |
//
// Chunks from front up to back are free. busy says that the sender is writing the chunk at back into the reader's
// memory. The reader cannot stop that write, so it must wait for it. The serial tells one use of the word from the
// next.
type claims uint64

const (
	chunkBits  = 20
	maxChunks  = 1<<chunkBits - 1
	oneFront   = claims(1) << chunkBits
	busyBit    = claims(1) << (2 * chunkBits)
	serialMask = 1<<23 - 1
)

func newClaims(serial uint32, chunks int) claims {
	return claims(serial&serialMask)<<(2*chunkBits+1) | claims(chunks)
}

func (c claims) serial() uint32 { return uint32(c >> (2*chunkBits + 1)) }
func (c claims) busy() bool     { return c&busyBit != 0 }
func (c claims) front() int     { return int(c >> chunkBits & maxChunks) }
func (c claims) back() int      { return int(c & maxChunks) }
func (c claims) free() bool     { return c.front() < c.back() }

func (c claims) takeFront() claims { return c + oneFront }
func (c claims) takeBack() claims  { return (c - 1) | busyBit }

// closed leaves nothing to take, even if the sender gives its chunk back.
func (c claims) closed() claims { return c | maxChunks*oneFront }

// The sender ends its turn by adding one of these.
const (
	chunkWritten  = ^uint64(busyBit) + 1
	chunkReturned = chunkWritten + 1
)
