package coll

import (
	"errors"
	"math/bits"

	"github.com/volley/volley/internal/sys"
)

// cachedRun is how many bytes are copied and combined at a time, so that they are fetched once.
const cachedRun = 8 << 10

// combineWith is the step of every reduction. It sends out to the member to, receives the operand of the member from,
// and stores that operand combined with mine, in rank order, in dst. dst is either mine or overlaps neither mine nor
// out. spare is scratch space at least as long as mine.
func (t *team) combineWith(to int, out []byte, from int, dst, mine, spare []byte, op *operation) {
	theirsFirst, inPlace := from < t.me, sys.SameStart(dst, mine)
	if op.commutes {
		theirsFirst = !inPlace // the order that needs no copy
	}
	theirs := spare[:len(mine)]
	if theirsFirst && !inPlace {
		theirs = dst
	}
	t.exchange(to, out, from, theirs)
	t.combineInto(dst, mine, theirs, theirsFirst, op)
}

// combineInto stores two operands, combined, in dst. That is mine, or is theirs if that comes first, or overlaps neither. theirs is
// overwritten.
func (t *team) combineInto(dst, mine, theirs []byte, theirsFirst bool, op *operation) {
	switch {
	case t.err != nil || len(mine) == 0:
	case t.recorder != nil:
		t.recorder.recordCombine(dst, mine, theirs, theirsFirst)
	default:
		t.combining = true
		defer t.endIfCombining()
		op.combine(dst, mine, theirs, theirsFirst)
		t.combining = false
	}
}

func (op *operation) combine(dst, mine, theirs []byte, theirsFirst bool) {
	if len(mine) > max(cachedRun, op.unit) {
		for at, run := 0, op.whole(cachedRun); at < len(mine); at += run {
			end := min(at+run, len(mine))
			op.combine(dst[at:end], mine[at:end], theirs[at:end], theirsFirst)
		}
		return
	}
	switch inPlace := sys.SameStart(dst, mine); {
	case theirsFirst && inPlace:
		op.apply(theirs, mine)
		copy(dst, theirs)
	case theirsFirst:
		op.apply(dst, mine)
	case inPlace:
		op.apply(dst, theirs)
	default:
		copy(dst, mine)
		op.apply(dst, theirs)
	}
}

// endIfCombining is deferred, and abandons the call if the Op has panicked. The caller may recover, and the other
// members must not be left waiting.
func (c *call) endIfCombining() {
	if c.combining {
		c.combining = false
		c.fail(errOpPanicked)
		_ = c.end()
	}
}

var errOpPanicked = errors.New("the operation panicked")

// A fold reduces a team to a hypercube, whose size is a power of two. The first members form pairs. The second of each
// pair gives its operand to the first and then only waits for the result, which preserves rank order.
type fold struct {
	size, pairs int
	me          int // in the hypercube; noPeer for the second of a pair
	partner     int // in the team; noPeer outside the pairs
}

func (t *team) fold() fold {
	size := 1 << (bits.Len(uint(t.size)) - 1)
	pairs := t.size - size
	switch {
	case t.me >= 2*pairs:
		return fold{size, pairs, t.me - pairs, noPeer}
	case t.me%2 == 0:
		return fold{size, pairs, t.me / 2, t.me + 1}
	}
	return fold{size, pairs, noPeer, t.me - 1}
}

// member converts a number in the hypercube to one in the team. It converts the hypercube's size to the team's.
func (f *fold) member(corner int) int { return corner + min(corner, f.pairs) }

// position returns the block that a member of the hypercube holds after halve.
func (f *fold) position(corner int) int {
	return int(bits.Reverse(uint(corner)) >> (bits.UintSize - bits.Len(uint(f.size-1))))
}

// foldIn combines the operands of each pair into acc. It returns this member's operand in the hypercube.
func (t *team) foldIn(f *fold, mine, acc, spare []byte, op *operation) []byte {
	switch {
	case f.me == noPeer:
		t.send(f.partner, mine)
	case f.partner != noPeer:
		t.combineWith(noPeer, nil, f.partner, acc, mine, spare, op)
		return acc
	}
	return mine
}

// foldOut sends the result to the second member of each pair.
func (t *team) foldOut(f *fold, result []byte) {
	if f.me == noPeer {
		t.recv(f.partner, result)
	} else {
		t.send(f.partner, result)
	}
}

// halve is recursive halving. It leaves each member of the hypercube with one block of the result, in acc. The nearest
// members exchange first, so that each partial result covers consecutive ranks.
func (t *team) halve(f *fold, mine, acc, spare []byte, b *blocks, op *operation) {
	first := 0
	for bit, count := 1, f.size/2; count > 0; bit, count = 2*bit, count/2 {
		given := first + count
		if f.me&bit != 0 {
			first, given = given, first
		}
		peer := f.member(f.me ^ bit)
		t.combineWith(peer, span(mine, b, given, given+count), peer, span(acc, b, first, first+count), span(mine, b, first, first+count), spare, op)
		mine = acc
	}
}
