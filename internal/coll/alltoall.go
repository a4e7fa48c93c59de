package coll

import "github.com/volley/volley/internal/sys"

// Bruck's algorithm sends fewer messages but more bytes, so it is used for short blocks in large teams.
const bruckBlock, bruckSize = 256, 16

func (t *team) alltoall(out, in []byte) {
	if n := len(out) / t.size; n <= bruckBlock && t.size >= bruckSize {
		t.bruck(out, in, n)
		return
	}
	even := evenBlocks(len(out), t.size)
	t.alltoallDirectly(out, &even, in, &even)
}

func (t *team) alltoallDirectly(out []byte, outBlocks *blocks, in []byte, inBlocks *blocks) {
	if sys.Overlap(out, in) {
		out = append(t.bytes(len(out))[:0], out...)
	}
	copy(block(in, inBlocks, t.me), block(out, outBlocks, t.me))
	t.eachOther(func(distance int) {
		to, from := (t.me+distance)%t.size, (t.me+t.size-distance)%t.size
		t.startSend(to, block(out, outBlocks, to))
		t.startRecv(from, block(in, inBlocks, from))
	})
}

// bruck is Bruck's algorithm. Each block is numbered by its distance to its destination. Step k forwards, by 2^k
// members, the blocks whose distance has bit k set.
func (t *team) bruck(out, in []byte, n int) {
	held, leaving, coming := t.bytes(len(out)), t.bytes(t.size/2*n), t.bytes(t.size/2*n)
	copy(held[copy(held, out[t.me*n:]):], out)
	for hop := 1; hop < t.size; hop *= 2 {
		packed := 0
		for first := hop; first < t.size; first += 2 * hop {
			packed += copy(leaving[packed:], held[first*n:min(first+hop, t.size)*n])
		}
		t.exchange((t.me+hop)%t.size, leaving[:packed], (t.me+t.size-hop)%t.size, coming[:packed])
		packed = 0
		for first := hop; first < t.size; first += 2 * hop {
			packed += copy(held[first*n:min(first+hop, t.size)*n], coming[packed:])
		}
	}
	for distance := 0; distance < t.size && t.err == nil; distance++ {
		copy(in[(t.me+t.size-distance)%t.size*n:], held[distance*n:][:n])
	}
}
