package coll

import (
	"github.com/volley/volley/internal/sys"
)

// From this many bytes, a reduction is divided among the members, so that each moves and combines about one buffer
// however many they are. Throughout this file, result is either mine or does not overlap it.
const longReduction = 16 << 10

func isLong[T any](members int, operand []T) bool {
	return len(operand)*sys.Sizeof[T]() >= longReduction && len(operand) >= members && members > 1
}

func allreduceAmong[T any](t *team, mine, result []T, op Op[T]) {
	if isLong(t.size, mine) {
		allreduceByHalving(t, mine, result, scratchOf[T](t, len(mine)), op)
	} else {
		allreduceByDoubling(t, mine, result, op)
	}
}

// allreduceByDoubling is recursive doubling. Both members of a pair do the same computation, and so get the same bits.
func allreduceByDoubling[T any](t *team, mine, result []T, op Op[T]) {
	if t.size == 1 {
		copyOf(t, result, mine)
		return
	}
	f, spare := t.fold(), scratchOf[T](t, len(mine))
	if f.partner != noPeer {
		mine = foldIn(t, &f, mine, result, spare, op)
	}
	for bit := 1; bit < f.size && f.me != noPeer; bit *= 2 {
		peer := f.member(f.me ^ bit)
		combineWith(t, peer, mine, peer, result, mine, spare, op)
		mine = result
	}
	if f.partner != noPeer {
		t.foldOut(&f, sys.Bytes(result))
	}
}

// allreduceByHalving is Rabenseifner's algorithm: a reduce-scatter by halving, and then an allgather by doubling.
func allreduceByHalving[T any](t *team, mine, result, spare []T, op Op[T]) {
	f := t.fold()
	b := evenBlocks(len(mine), f.size)
	mine = foldIn(t, &f, mine, result, spare, op)
	if f.me != noPeer {
		halve(t, &f, mine, result, spare, &b, op)
		for bit, count := f.size/2, 1; bit > 0; bit, count = bit/2, 2*count {
			peer, first := f.member(f.me^bit), f.position(f.me)&^(count-1)
			t.exchange(peer, sys.Bytes(span(result, &b, first, first+count)),
				peer, sys.Bytes(span(result, &b, first^count, first^count+count)))
		}
	}
	t.foldOut(&f, sys.Bytes(result))
}

// Members on one host do a long reduction in segments of cachedSegment bytes, which stay in cache through all steps.
// That helps only with up to mostSegmented members: larger jobs have smaller rings, which the messages overflow.
const cachedSegment, mostSegmented = 128 << 10, 4

// maySegment reports whether an allreduce is long, and needs the topology to choose its segments.
func maySegment[T any](members int, operand []T) bool {
	return members <= mostSegmented && len(sys.Bytes(operand)) >= 2*cachedSegment && isLong(members, operand)
}

// allreduceLong needs a team that is the whole communicator.
func allreduceLong[T any](t *team, mine, result []T, op Op[T]) {
	run, bytes := len(mine), len(sys.Bytes(mine))
	if maySegment(t.size, mine) && t.discovered().sharesCaches() {
		segments := bytes / cachedSegment
		run = (run + segments - 1) / segments
	}
	spare := scratchOf[T](t, run)
	for at := 0; at < len(mine) && t.err == nil; at += run {
		end := min(at+run, len(mine))
		allreduceByHalving(t, mine[at:end], result[at:end], spare, op)
	}
}

// reduceAmong needs result only at the root.
func reduceAmong[T any](t *team, root int, mine, result []T, op Op[T]) {
	if t.me != root {
		result = scratchOf[T](t, len(mine))
	}
	switch spare := scratchOf[T](t, len(mine)); {
	case t.size == 1:
		copyOf(t, result, mine)
	case t.size > 2 && isLong(t.size, mine):
		reduceByHalving(t, root, mine, result, spare, op)
	default:
		reduceByTree(t, root, mine, result, spare, op)
	}
}

// reduceByTree merges neighbouring runs of members. A run's partial result is held by the root if the run contains it,
// and otherwise by the run's first member.
func reduceByTree[T any](t *team, root int, mine, result, spare []T, op Op[T]) {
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
			t.send(other, sys.Bytes(mine))
			return
		}
		combineWith(t, noPeer, nil, other, result, mine, spare, op)
		mine = result
	}
}

func reduceByHalving[T any](t *team, root int, mine, result, spare []T, op Op[T]) {
	f := t.fold()
	b := evenBlocks(len(mine), f.size)
	mine = foldIn(t, &f, mine, result, spare, op)
	if f.me != noPeer {
		halve(t, &f, mine, result, spare, &b, op)
		if t.me != root {
			t.send(root, sys.Bytes(block(result, &b, f.position(f.me))))
		}
	}
	for corner := 0; corner < f.size && t.me == root; corner++ {
		if corner != f.me {
			t.startRecv(f.member(corner), sys.Bytes(block(result, &b, f.position(corner))))
		}
	}
	t.wait()
}

// reduceScatterAmong first reorders the blocks so that halve leaves each member with its own. result may overlap mine.
func reduceScatterAmong[T any](t *team, mine, result []T, counts []int, op Op[T]) {
	f, wanted := t.fold(), t.countedBlocks(counts, 1)
	acc, spare := scratchOf[T](t, len(mine)), scratchOf[T](t, len(mine))
	laid := blocks{offsets: scratchOf[int](t, f.size+1)}
	laid.offsets[0] = 0
	for position := range f.size {
		corner, at := f.position(position), laid.offsets[position]
		laid.offsets[position+1] = at + copyOf(t, acc[at:], span(mine, &wanted, f.member(corner), f.member(corner+1)))
	}
	foldIn(t, &f, acc, acc, spare, op)
	if f.me == noPeer {
		t.recv(f.partner, sys.Bytes(result))
		return
	}
	halve(t, &f, acc, acc, spare, &laid, op)
	ours := block(acc, &laid, f.position(f.me))
	t.send(f.partner, sys.Bytes(ours[len(result):]))
	copyOf(t, result, ours)
}
