package coll

// From this many bytes, a reduction is divided among the members, so that each moves and combines about one buffer
// however many they are. Throughout this file, result is either mine or does not overlap it.
const longReduction = 16 << 10

func isLong(members int, operand []byte, op *operation) bool {
	return len(operand) >= longReduction && len(operand) >= members*op.unit && members > 1
}

func (t *team) allreduceAmong(mine, result []byte, op *operation) {
	if isLong(t.size, mine, op) {
		t.allreduceByHalving(mine, result, t.bytes(len(mine)), op)
	} else {
		t.allreduceByDoubling(mine, result, op)
	}
}

// allreduceByDoubling is recursive doubling. Both members of a pair do the same computation, and so get the same bits.
func (t *team) allreduceByDoubling(mine, result []byte, op *operation) {
	if t.size == 1 {
		t.copy(result, mine)
		return
	}
	f, spare := t.fold(), t.bytes(len(mine))
	if f.partner != noPeer {
		mine = t.foldIn(&f, mine, result, spare, op)
	}
	for bit := 1; bit < f.size && f.me != noPeer; bit *= 2 {
		peer := f.member(f.me ^ bit)
		t.combineWith(peer, mine, peer, result, mine, spare, op)
		mine = result
	}
	if f.partner != noPeer {
		t.foldOut(&f, result)
	}
}

// allreduceByHalving is Rabenseifner's algorithm: a reduce-scatter by halving, and then an allgather by doubling.
func (t *team) allreduceByHalving(mine, result, spare []byte, op *operation) {
	f := t.fold()
	b := evenBlocks(len(mine), f.size, op.unit)
	mine = t.foldIn(&f, mine, result, spare, op)
	if f.me != noPeer {
		t.halve(&f, mine, result, spare, &b, op)
		for bit, count := f.size/2, 1; bit > 0; bit, count = bit/2, 2*count {
			peer, first := f.member(f.me^bit), f.position(f.me)&^(count-1)
			t.exchange(peer, span(result, &b, first, first+count),
				peer, span(result, &b, first^count, first^count+count))
		}
	}
	t.foldOut(&f, result)
}

// Members on one host do a long reduction in segments of cachedSegment bytes, which stay in cache through all steps.
// That helps only with up to mostSegmented members: larger jobs have smaller rings, which the messages overflow.
const cachedSegment, mostSegmented = 128 << 10, 4

// maySegment reports whether an allreduce is long, and needs the topology to choose its segments.
func maySegment(members int, operand []byte, op *operation) bool {
	return members <= mostSegmented && len(operand) >= 2*cachedSegment && isLong(members, operand, op)
}

// allreduceLong needs a team that is the whole communicator.
func (t *team) allreduceLong(mine, result []byte, op *operation) {
	run := len(mine)
	if maySegment(t.size, mine, op) && t.discovered().sharesCaches() {
		segments := run / cachedSegment
		run = (run/op.unit + segments - 1) / segments * op.unit
	}
	spare := t.bytes(run)
	for at := 0; at < len(mine) && t.err == nil; at += run {
		end := min(at+run, len(mine))
		t.allreduceByHalving(mine[at:end], result[at:end], spare, op)
	}
}

// reduceAmong needs result only at the root.
func (t *team) reduceAmong(root int, mine, result []byte, op *operation) {
	if t.me != root {
		result = t.bytes(len(mine))
	}
	switch spare := t.bytes(len(mine)); {
	case t.size == 1:
		t.copy(result, mine)
	case t.size > 2 && isLong(t.size, mine, op):
		t.reduceByHalving(root, mine, result, spare, op)
	default:
		t.reduceByTree(root, mine, result, spare, op)
	}
}

// reduceByTree merges neighbouring runs of members. A run's partial result is held by the root if the run contains it,
// and otherwise by the run's first member.
func (t *team) reduceByTree(root int, mine, result, spare []byte, op *operation) {
	holder := func(member, run int) int {
		if first := member &^ (run - 1); root&^(run-1) != first {
			return first
		}
		return root
	}
	for run := 1; run < t.size; run *= 2 {
		other := holder(t.me^run, run)
		if other >= t.size {
			continue
		}
		if holder(t.me, 2*run) != t.me {
			t.send(other, mine)
			return
		}
		t.combineWith(noPeer, nil, other, result, mine, spare, op)
		mine = result
	}
}

func (t *team) reduceByHalving(root int, mine, result, spare []byte, op *operation) {
	f := t.fold()
	b := evenBlocks(len(mine), f.size, op.unit)
	mine = t.foldIn(&f, mine, result, spare, op)
	if f.me != noPeer {
		t.halve(&f, mine, result, spare, &b, op)
		if t.me != root {
			t.send(root, block(result, &b, f.position(f.me)))
		}
	}
	for corner := 0; corner < f.size && t.me == root; corner++ {
		if corner != f.me {
			t.startRecv(f.member(corner), block(result, &b, f.position(corner)))
		}
	}
	t.wait()
}

// reduceScatterAmong first reorders the blocks so that halve leaves each member with its own. result may overlap mine.
func (t *team) reduceScatterAmong(mine, result []byte, counts []int, op *operation) {
	f, wanted := t.fold(), t.countedBlocks(counts, op.unit)
	acc, spare := t.bytes(len(mine)), t.bytes(len(mine))
	laid := blocks{offsets: t.ints(f.size + 1)}
	laid.offsets[0] = 0
	for position := range f.size {
		corner, at := f.position(position), laid.offsets[position]
		laid.offsets[position+1] = at + t.copy(acc[at:], span(mine, &wanted, f.member(corner), f.member(corner+1)))
	}
	t.foldIn(&f, acc, acc, spare, op)
	if f.me == noPeer {
		t.recv(f.partner, result)
		return
	}
	t.halve(&f, acc, acc, spare, &laid, op)
	ours := block(acc, &laid, f.position(f.me))
	t.send(f.partner, ours[len(result):])
	t.copy(result, ours)
}
