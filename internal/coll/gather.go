package coll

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
		even := evenBlocks(n*t.size, t.size)
		t.gatherDirectly(root, mine, all, &even)
		return
	}
	tree := t.from(root)
	end, _ := tree.subtree()
	held := t.bytes((end - tree.me) * n)
	copy(held, mine)
	tree.up(func(first, end int) []byte { return held[(first-tree.me)*n : (end-tree.me)*n] })
	if t.me == root && t.err == nil {
		copy(all, held[copy(all[root*n:], held):])
	}
}

// scatter is gather in reverse.
func (t *team) scatter(root int, all, mine []byte) {
	n := len(mine)
	if !t.usesTree(n) {
		even := evenBlocks(n*t.size, t.size)
		t.scatterDirectly(root, all, mine, &even)
		return
	}
	tree := t.from(root)
	end, _ := tree.subtree()
	held := t.bytes((end - tree.me) * n)
	if t.me == root {
		copy(held[copy(held, all[root*n:]):], all)
	}
	tree.down(func(first, end int) []byte { return held[(first-tree.me)*n : (end-tree.me)*n] })
	if t.err == nil {
		copy(mine, held)
	}
}

// gatherDirectly needs all and its blocks only at the root.
func (t *team) gatherDirectly(root int, mine, all []byte, b *blocks) {
	if t.me != root {
		t.send(root, mine)
		return
	}
	copy(block(all, b, root), mine)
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
	copy(mine, block(all, b, root))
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

// allgather fills buf, in which each member starts with its own block. The run of blocks that a member holds doubles at
// each step. A run that wraps around is sent as two messages.
func (t *team) allgather(buf []byte, b *blocks) {
	if b.total >= ringBlock*t.size {
		t.ring(buf, b, true)
		return
	}
	for held := 1; held < t.size; held *= 2 {
		count, to, from := min(held, t.size-held), (t.me+t.size-held)%t.size, (t.me+held)%t.size
		t.startSend(to, span(buf, b, t.me, min(t.me+count, t.size)))
		if wrapped := t.me + count - t.size; wrapped > 0 {
			t.startSend(to, span(buf, b, 0, wrapped))
		}
		t.startRecv(from, span(buf, b, from, min(from+count, t.size)))
		if wrapped := from + count - t.size; wrapped > 0 {
			t.startRecv(from, span(buf, b, 0, wrapped))
		}
		t.wait()
	}
}

// ring is the ring allgather. If passOn is false, this member only receives.
func (t *team) ring(buf []byte, b *blocks, passOn bool) {
	to, from := noPeer, (t.me+t.size-1)%t.size
	if passOn {
		to = (t.me + 1) % t.size
	}
	for step := range t.size - 1 {
		t.exchange(to, block(buf, b, (t.me+t.size-step)%t.size), from, block(buf, b, (from+t.size-step)%t.size))
	}
}
