package coll

import (
	"unsafe"

	"github.com/volley/volley/internal/sys"
)

// From this many bytes, a reduction is divided among the members, so that each moves and combines
// about one buffer's worth however many they are. In this file, result is mine or does not overlap it.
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

// allreduceByDoubling has both members of each pair compute the same thing, and so the same bits.
func allreduceByDoubling[T any](t *team, mine, result []T, op Op[T]) {
	if t.size == 1 {
		copy(result, mine)
		return
	}
	f, spare := t.fold(), scratchOf[T](t, len(mine))
	if f.partner != nobody {
		mine = foldIn(t, &f, mine, result, spare, op)
	}
	for bit := 1; bit < f.size && f.me != nobody; bit *= 2 {
		peer := f.member(f.me ^ bit)
		absorb(t, peer, mine, peer, result, mine, spare, op)
		mine = result
	}
	if f.partner != nobody {
		t.foldOut(&f, sys.Bytes(result))
	}
}

// allreduceInCube is allreduceByDoubling cut down to the case where its calls cost as much as its messages: a few
// elements, and a power of two of members.
func allreduceInCube[T any](t *team, mine, result []T, op Op[T]) {
	defer t.endIfCombining()
	theirs := unsafe.Slice((*T)(unsafe.Pointer(&t.few)), len(mine))
	for bit := 1; bit < t.size; bit *= 2 {
		peer := t.me ^ bit
		if t.exchange(peer, sys.Bytes(mine), peer, sys.Bytes(theirs)); t.err != nil {
			return
		}
		if t.combining = true; peer < t.me {
			op(theirs, mine)
			copy(result, theirs)
		} else {
			copy(result, mine)
			op(result, theirs)
		}
		t.combining, mine = false, result
	}
}

// allreduceByHalving is Rabenseifner's algorithm: halve, and then retrace its steps.
func allreduceByHalving[T any](t *team, mine, result, spare []T, op Op[T]) {
	f := t.fold()
	b := evenBlocks(len(mine), f.size)
	if mine = foldIn(t, &f, mine, result, spare, op); f.me != nobody {
		halve(t, &f, mine, result, spare, &b, op)
		for bit, count := f.size/2, 1; bit > 0; bit, count = bit/2, 2*count {
			peer, first := f.member(f.me^bit), f.position(f.me)&^(count-1)
			t.exchange(peer, sys.Bytes(span(result, &b, first, first+count)),
				peer, sys.Bytes(span(result, &b, first^count, first^count+count)))
		}
	}
	t.foldOut(&f, sys.Bytes(result))
}

// cachedSegment is how much of a long reduction members on one host finish at a time. It stays in their caches from
// first step to last. That pays only while its messages fit in the rings, which are smaller in jobs of more ranks.
const cachedSegment, mostSegmented = 128 << 10, 4

// allreduceLong is for a whole communicator.
func allreduceLong[T any](t *team, mine, result []T, op Op[T]) {
	run := len(mine)
	if segments := run * sys.Sizeof[T]() / cachedSegment; segments > 1 && t.size <= mostSegmented && t.shape() == flat && t.onOneHost() {
		run = (run + segments - 1) / segments
	}
	spare := scratchOf[T](t, run)
	for at := 0; at < len(mine) && t.err == nil; at += run {
		end := min(at+run, len(mine))
		allreduceByHalving(t, mine[at:end], result[at:end], spare, op)
	}
}

// fanOut is the width of the tree in allreduceByFan.
const fanOut = 8

// allreduceByFan goes up a wide tree and down again. When members have to take turns on a
// processor, what counts is how often each must run: here once, against log n times in doubling.
func allreduceByFan[T any](t *team, mine, result []T, op Op[T]) {
	spare, stride := scratchOf[T](t, len(mine)), 1
	for ; stride < t.size && t.me%(stride*fanOut) == 0; stride *= fanOut {
		for child := t.me + stride; child < min(t.me+stride*fanOut, t.size); child += stride {
			absorb(t, nobody, nil, child, result, mine, spare, op)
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

// reduceByTree merges neighbouring runs of members. The root speaks for any run that it is in, and
// otherwise the run's first member does.
func reduceByTree[T any](t *team, root int, mine, result, spare []T, op Op[T]) {
	speaker := func(member, run int) int {
		if first := member &^ (run - 1); root&^(run-1) != first {
			return first
		}
		return root
	}
	for run := 1; run < t.size; run *= 2 {
		other := speaker(t.me^run, run)
		if other >= t.size {
			continue
		}
		if speaker(t.me, 2*run) != t.me {
			t.send(other, sys.Bytes(mine))
			return
		}
		absorb(t, nobody, nil, other, result, mine, spare, op)
		mine = result
	}
}

func reduceByHalving[T any](t *team, root int, mine, result, spare []T, op Op[T]) {
	f := t.fold()
	b := evenBlocks(len(mine), f.size)
	if mine = foldIn(t, &f, mine, result, spare, op); f.me != nobody {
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

// reduceScatterAmong first lays the blocks out so that halve leaves each corner with its own. result
// may overlap mine.
func reduceScatterAmong[T any](t *team, mine, result []T, wanted *blocks, op Op[T]) {
	f := t.fold()
	acc, spare := scratchOf[T](t, len(mine)), scratchOf[T](t, len(mine))
	laid := blocks{offsets: scratchOf[int](t, f.size+1)}
	laid.offsets[0] = 0
	for position := range f.size {
		corner, at := f.position(position), laid.offsets[position]
		laid.offsets[position+1] = at + copy(acc[at:], span(mine, wanted, f.member(corner), f.member(corner+1)))
	}
	if foldIn(t, &f, acc, acc, spare, op); f.me == nobody {
		t.recv(f.partner, sys.Bytes(result))
		return
	}
	halve(t, &f, acc, acc, spare, &laid, op)
	ours := block(acc, &laid, f.position(f.me))
	if t.send(f.partner, sys.Bytes(ours[len(result):])); t.err == nil {
		copy(result, ours)
	}
}
