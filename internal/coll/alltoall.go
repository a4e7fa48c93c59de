package coll

import "github.com/volley/volley/internal/sys"

// Bruck's algorithm sends fewer messages but more bytes, so it is used for short blocks in large teams.
const bruckBlock, bruckSize = 256, 16

func (t *team) alltoall(out, in []byte) {
	n := len(out) / t.size
	if n <= bruckBlock && t.size >= bruckSize {
		t.bruck(out, in, n)
		return
	}
	even := equalBlocks(n, t.size)
	t.alltoallDirectly(out, &even, in, &even)
}

func (t *team) alltoallDirectly(out []byte, outBlocks *blocks, in []byte, inBlocks *blocks) {
	if sys.Overlap(out, in) {
		held := t.bytes(len(out))
		t.copy(held, out)
		out = held
	}
	for first := 1; first < t.size; first += window {
		last := min(first+window, t.size) - 1
		for distance := first; distance <= last; distance++ {
			t.startSend(t.after(distance), block(out, outBlocks, t.after(distance)))
		}
		for distance := first; distance < last; distance++ {
			t.startRecv(t.before(distance), block(in, inBlocks, t.before(distance)))
		}
		if first == 1 {
			t.copy(block(in, inBlocks, t.me), block(out, outBlocks, t.me))
		}
		t.recv(t.before(last), block(in, inBlocks, t.before(last)))
	}
	if t.size == 1 {
		t.copy(in, out)
	}
}

// bruck is Bruck's algorithm. Each block is numbered by its distance to its destination. Step k forwards, by 2^k
// members, the blocks whose distance has bit k set.
func (t *team) bruck(out, in []byte, n int) {
	held, leaving, coming := t.bytes(len(out)), t.bytes(t.size/2*n), t.bytes(t.size/2*n)
	t.copy(held[t.copy(held, out[t.me*n:]):], out)
	for hop := 1; hop < t.size; hop *= 2 {
		packed := 0
		for first := hop; first < t.size; first += 2 * hop {
			packed += t.copy(leaving[packed:], held[first*n:min(first+hop, t.size)*n])
		}
		t.exchange(t.after(hop), leaving[:packed], t.before(hop), coming[:packed])
		packed = 0
		for first := hop; first < t.size; first += 2 * hop {
			packed += t.copy(held[first*n:min(first+hop, t.size)*n], coming[packed:])
		}
	}
	for distance := range t.size {
		t.copy(in[t.before(distance)*n:], held[distance*n:][:n])
	}
}
