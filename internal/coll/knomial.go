package coll

import "math/bits"

// The radix of the tree in allreduceByKnomial.
const fanOutBits, fanOut = 3, 8

// allreduceByKnomial reduces up a k-nomial tree, and broadcasts down it. It suits an oversubscribed host, because most
// members need a CPU only once, against log n times in recursive doubling. It gives the same bits as that does: the tree is over the
// same hypercube, and a parent groups its children's operands as they would have.
func (t *team) allreduceByKnomial(mine, result []byte, op *operation) {
	f := t.fold()
	corner := f.me
	if corner == noPeer {
		corner = t.me / 2
	}
	reach := f.size // of this member's subtree, in corners
	if corner != 0 {
		reach = strideWithin(corner & -corner)
	}
	if f.me == noPeer || reach == 1 {
		parent := f.member(corner - corner%fanOut)
		t.exchange(parent, mine, parent, result)
		return
	}

	k := knomial{f, len(mine), t.bytes((fanOutBits + 1) * len(mine))}
	if f.partner != noPeer {
		t.combineWith(noPeer, nil, f.partner, result, mine, k.spare(0), op)
		mine = result
	}
	for width := 1; width < reach; width *= 2 {
		k.collect(t, corner+width, width, strideWithin(width), 0, op)
		t.combineInto(result, mine, k.spare(0), false, op)
		mine = result
	}
	if corner != 0 {
		parent := f.member(corner - corner%(reach*fanOut))
		t.send(parent, result)
		t.recv(parent, result)
	}
	for stride := strideWithin(reach / 2); stride > 1; stride /= fanOut {
		for child := corner + stride; child < corner+min(stride*fanOut, reach); child += stride {
			t.startSend(f.member(child), result)
		}
	}
	for child := t.me + 1; child < f.member(corner+min(fanOut, reach)); child++ {
		t.startSend(child, result)
	}
	t.wait()
}

// strideWithin returns the highest power of fanOut that is at most n.
func strideWithin(n int) int { return 1 << ((bits.Len(uint(n)) - 1) / fanOutBits * fanOutBits) }

// A knomial is a parent's state.
type knomial struct {
	fold
	length int
	spares []byte // one operand for each depth
}

func (k *knomial) spare(depth int) []byte { return k.spares[depth*k.length:][:k.length] }

// collect leaves the reduction of width corners, from first on, in the spare of a depth. A child speaks for stride corners.
func (k *knomial) collect(t *team, first, width, stride, depth int, op *operation) {
	acc := k.spare(depth)
	if width > stride {
		k.collect(t, first, width/2, stride, depth, op)
		k.collect(t, first+width/2, width/2, stride, depth+1, op)
		t.combineInto(acc, acc, k.spare(depth+1), false, op)
		return
	}
	t.recv(k.member(first), acc)
	if stride == 1 && first < k.pairs {
		t.recv(k.member(first)+1, k.spare(depth+1))
		t.combineInto(acc, acc, k.spare(depth+1), false, op)
	}
}
