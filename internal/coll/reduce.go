package coll

import (
	"github.com/volley/volley/internal/sys"
)

// From this many bytes, a reduction is divided among the members, so that each moves and combines about one buffer
// however many they are. Throughout this file, result is either mine or does not overlap it.
const longReduction = 16 << 10

func isLong[T any](t *team, operand []T) bool {
	return len(operand)*sys.Sizeof[T]() >= longReduction && len(operand) >= t.size && t.size > 1
}

func allreduceAmong[T any](t *team, mine, result []T, op Op[T]) {
	if isLong(t, mine) {
		allreduceByHalving(t, mine, result, scratchOf[T](t, len(mine)), op)
	} else {
		allreduceByDoubling(t, mine, result, op)
	}
}

// allreduceByDoubling is recursive doubling. Both members of a pair do the same computation, and so get the same bits.
func allreduceByDoubling[T any](t *team, mine, result []T, op Op[T]) {
	if t.size == 1 {
		copy(result, mine)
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

// allreduceInCube is allreduceByDoubling for a few elements and a team whose size is a power of two. There, the
// function calls of the general version take as long as the messages.
func allreduceInCube[T any](t *team, mine, result []T, op Op[T]) {
	defer t.endIfCombining()
	theirs := sys.Slice[T](sys.Bytes(t.few[:]))[:len(mine)]
	for bit := 1; bit < t.size; bit *= 2 {
		peer := t.me ^ bit
		t.exchange(peer, sys.Bytes(mine), peer, sys.Bytes(theirs))
		if t.err != nil {
			return
		}
		t.combining = true
		if peer < t.me {
			op(theirs, mine)
			copy(result, theirs)
		} else {
			copy(result, mine)
			op(result, theirs)
		}
		t.combining, mine = false, result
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

// allreduceLong needs a team that is the whole communicator.
func allreduceLong[T any](t *team, mine, result []T, op Op[T]) {
	run := len(mine)
	if segments := run * sys.Sizeof[T]() / cachedSegment; segments > 1 && t.size <= mostSegmented && t.topology() == flat && t.onOneHost() {
		run = (run + segments - 1) / segments
	}
	spare := scratchOf[T](t, run)
	for at := 0; at < len(mine) && t.err == nil; at += run {
		end := min(at+run, len(mine))
		allreduceByHalving(t, mine[at:end], result[at:end], spare, op)
	}
}

// fanOut is the radix of the tree in allreduceByKnomial.
const fanOut = 8

// allreduceByKnomial reduces up a k-nomial tree, and broadcasts down it. It suits an oversubscribed host, because most
// members need a CPU only once, against log n times in recursive doubling.
func allreduceByKnomial[T any](t *team, mine, result []T, op Op[T]) {
	spare, stride := scratchOf[T](t, len(mine)), 1
	for ; stride < t.size && t.me%(stride*fanOut) == 0; stride *= fanOut {
		for child := t.me + stride; child < min(t.me+stride*fanOut, t.size); child += stride {
			combineWith(t, noPeer, nil, child, result, mine, spare, op)
			mine = result
		}
	}
	if t.me != 0 {
		parent := t.me - t.me%(stride*fanOut)
		t.send(parent, sys.Bytes(mine))
		t.recv(parent, sys.Bytes(result))
	}
	for stride /= fanOut; stride > 0; stride /= fanOut {
		for child := t.me + stride; child < min(t.me+stride*fanOut, t.size); child += stride {
			t.startSend(child, sys.Bytes(result))
		}
	}
	t.wait()
}

// reduceAmong needs result only at the root.
func reduceAmong[T any](t *team, root int, mine, result []T, op Op[T]) {
	if t.me != root {
		result = scratchOf[T](t, len(mine))
	}
	switch spare := scratchOf[T](t, len(mine)); {
	case t.size == 1:
		copy(result, mine)
	case t.size > 2 && isLong(t, mine):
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
func reduceScatterAmong[T any](t *team, mine, result []T, wanted *blocks, op Op[T]) {
	f := t.fold()
	acc, spare := scratchOf[T](t, len(mine)), scratchOf[T](t, len(mine))
	laid := blocks{offsets: scratchOf[int](t, f.size+1)}
	laid.offsets[0] = 0
	for position := range f.size {
		corner, at := f.position(position), laid.offsets[position]
		laid.offsets[position+1] = at + copy(acc[at:], span(mine, wanted, f.member(corner), f.member(corner+1)))
	}
	foldIn(t, &f, acc, acc, spare, op)
	if f.me == noPeer {
		t.recv(f.partner, sys.Bytes(result))
		return
	}
	halve(t, &f, acc, acc, spare, &laid, op)
	ours := block(acc, &laid, f.position(f.me))
	t.send(f.partner, sys.Bytes(ours[len(result):]))
	if t.err == nil {
		copy(result, ours)
	}
}
