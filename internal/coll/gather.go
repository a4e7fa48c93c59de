package coll

import "github.com/volley/volley/internal/sys"

const (
	// From this block size, a tree's forwarding costs more than the steps that it saves.
	longBlock = 8 << 10
	// From this block size, allgather uses a ring, which keeps traffic between neighbours.
	ringBlock = 128 << 10
	// window is how many peers a member has transfers in flight with.
	window = 32
)

func (t *team) usesTree(blockSize int) bool { return blockSize < longBlock && t.size > 4 }

// gather collects even blocks. all matters only at the root.
func (t *team) gather(root int, mine, all []byte) {
	n := len(mine)
	if !t.usesTree(n) {
		even := equalBlocks(n, t.size)
		t.gatherDirectly(root, mine, all, &even)
		return
	}
	tree := t.from(root)
	end, _ := tree.subtree()
	held := t.bytes((end - tree.me) * n)
	t.copy(held, mine)
	tree.up(func(first, end int) []byte { return held[(first-tree.me)*n : (end-tree.me)*n] })
	if t.me == root {
		t.copy(all, held[t.copy(all[root*n:], held):])
	}
}

// scatter is gather in reverse.
func (t *team) scatter(root int, all, mine []byte) {
	n := len(mine)
	if !t.usesTree(n) {
		even := equalBlocks(n, t.size)
		t.scatterDirectly(root, all, mine, &even)
		return
	}
	tree := t.from(root)
	end, _ := tree.subtree()
	held := t.bytes((end - tree.me) * n)
	if t.me == root {
		t.copy(held[t.copy(held, all[root*n:]):], all)
	}
	tree.down(func(first, end int) []byte { return held[(first-tree.me)*n : (end-tree.me)*n] })
	t.copy(mine, held)
}

// gatherDirectly needs all and its blocks only at the root.
func (t *team) gatherDirectly(root int, mine, all []byte, b *blocks) {
	if t.me != root {
		t.send(root, mine)
		return
	}
	t.copy(block(all, b, root), mine)
	t.eachOther(func(distance int) {
		from := (root + distance) % t.size
		t.startRecv(from, block(all, b, from))
	})
}

func (t *team) scatterDirectly(root int, all, mine []byte, b *blocks) {
	if t.me != root {
		t.recv(root, mine)
		return
	}
	t.eachOther(func(distance int) {
		to := (root + distance) % t.size
		t.startSend(to, block(all, b, to))
	})
	t.copy(mine, block(all, b, root))
}

// eachOther calls start for the distance to each other member, and waits after every window of them.
func (t *team) eachOther(start func(distance int)) {
	for distance := 1; distance < t.size; distance++ {
		start(distance)
		if distance%window == 0 {
			t.wait()
		}
	}
	t.wait()
}

// allgather fills buf with every member's block. The run of blocks that a member holds doubles at each step. A run that wraps
// around is sent as two messages.
func (t *team) allgather(mine, buf []byte, b *blocks) {
	own := block(buf, b, t.me)
	if t.size == 1 || sys.Overlap(mine, buf) {
		t.copy(own, mine)
		mine = own
	}
	if t.size == 1 {
		return
	}
	if b.total >= ringBlock*t.size && t.size > 2 {
		t.copy(own, mine)
		t.ring(buf, b, true)
		return
	}
	t.startSend(t.before(1), mine) // so that the copy does not delay it
	t.copy(own, mine)
	t.recv(t.after(1), block(buf, b, t.after(1)))
	for held := 2; held < t.size; held *= 2 {
		count, to, from := min(held, t.size-held), t.before(held), t.after(held)
		t.startSend(to, span(buf, b, t.me, min(t.me+count, t.size)))
		if wrapped := t.me + count - t.size; wrapped > 0 {
			t.startSend(to, span(buf, b, 0, wrapped))
		}
		in := span(buf, b, from, min(from+count, t.size))
		if wrapped := from + count - t.size; wrapped > 0 {
			t.startRecv(from, in)
			in = span(buf, b, 0, wrapped)
		}
		t.recv(from, in)
	}
}

// ring is the ring allgather. If passOn is false, this member only receives.
func (t *team) ring(buf []byte, b *blocks, passOn bool) {
	to := noPeer
	if passOn {
		to = t.after(1)
	}
	for step := range t.size - 1 {
		t.exchange(to, block(buf, b, t.before(step)), t.before(1), block(buf, b, t.before(step+1)))
	}
}
