package coll

import "math/bits"

// From this many bytes a broadcast is a scatter and a ring allgather, which moves less data than a tree.
const longBcast = 256 << 10

func (t *team) bcast(root int, buf []byte) {
	tree := t.from(root)
	if len(buf) < longBcast || t.size <= 2 {
		tree.down(func(int, int) []byte { return buf })
		return
	}
	parts := evenBlocks(len(buf), t.size, 1)
	tree.down(func(first, end int) []byte { return span(buf, &parts, first, end) })
	if tree.me == 0 { // others may be reading the root's buffer, so it must not be written
		for i := range t.size - 1 {
			tree.send(1, block(buf, &parts, (t.size-i)%t.size))
		}
		return
	}
	tree.ring(buf, &parts, tree.me < t.size-1)
}

// subtree describes this member's part of the binomial tree rooted at 0. Its subtree is the members from itself up to
// end. Its parent is reach below it, and it has a child at each power-of-two distance less than reach.
func (t *team) subtree() (end, reach int) {
	reach = t.me & -t.me
	if t.me == 0 {
		reach = 1 << bits.Len(uint(t.size-1))
	}
	return min(t.me+reach, t.size), reach
}

// down passes data down the binomial tree from 0. part returns what a subtree's members need.
func (t *team) down(part func(first, end int) []byte) {
	end, reach := t.subtree()
	if t.me != 0 {
		t.recv(t.me-reach, part(t.me, end))
	}
	for reach /= 2; reach > 0; reach /= 2 {
		if child := t.me + reach; child < t.size {
			t.startSend(child, part(child, min(child+reach, t.size)))
		}
	}
	t.wait()
}

// up passes data up the same tree.
func (t *team) up(part func(first, end int) []byte) {
	end, reach := t.subtree()
	for step := 1; step < reach && t.me+step < t.size; step *= 2 {
		t.startRecv(t.me+step, part(t.me+step, min(t.me+2*step, t.size)))
	}
	t.wait()
	if t.me != 0 {
		t.send(t.me-reach, part(t.me, end))
	}
}
