package coll

import (
	"errors"
	"math/bits"
	"reflect"

	"github.com/volley/volley/internal/sys"
)

// An Op sets acc[i] = acc[i] op in[i].
type Op[T any] = func(acc, in []T)

// cachedRun is how many bytes are copied and combined at a time, so that they are fetched once.
const cachedRun = 8 << 10

// combineWith is the step of every reduction. It sends out to the member to, receives the operand of the member from,
// and stores that operand combined with mine, in rank order, in dst. dst is either mine or overlaps neither mine nor
// out. spare is scratch space at least as long as mine.
func combineWith[T any](t *team, to int, out []T, from int, dst, mine, spare []T, op Op[T]) {
	theirsFirst, inPlace := from < t.me, sys.SameStart(dst, mine)
	if len(mine)*sys.Sizeof[T]() >= cachedRun && commutes(op) {
		theirsFirst = !inPlace // the order that needs no copy
	}
	theirs := spare[:len(mine)]
	if theirsFirst && !inPlace {
		theirs = dst
	}
	t.exchange(to, sys.Bytes(out), from, sys.Bytes(theirs))
	combineInto(t, dst, mine, theirs, theirsFirst, op)
}

// combineInto stores two operands, combined, in dst. That is mine, or is theirs if that comes first, or overlaps neither. theirs is
// overwritten.
func combineInto[T any](t *team, dst, mine, theirs []T, theirsFirst bool, op Op[T]) {
	switch {
	case t.err != nil || len(sys.Bytes(mine)) == 0:
	case t.recorder != nil:
		t.recorder.recordCombine(sys.Bytes(dst), sys.Bytes(mine), sys.Bytes(theirs), theirsFirst)
	default:
		t.combining = true
		defer t.endIfCombining()
		combine(dst, mine, theirs, theirsFirst, op)
		t.combining = false
	}
}

func combine[T any](dst, mine, theirs []T, theirsFirst bool, op Op[T]) {
	inPlace := sys.SameStart(dst, mine)
	for run := max(cachedRun/max(sys.Sizeof[T](), 1), 1); len(mine) > 0; {
		n := min(run, len(mine))
		switch dst, mine, theirs := dst[:n:n], mine[:n:n], theirs[:n:n]; {
		case theirsFirst && inPlace:
			op(theirs, mine)
			copy(dst, theirs)
		case theirsFirst:
			op(dst, mine)
		default:
			if !inPlace {
				copy(dst, mine)
			}
			op(dst, theirs)
		}
		dst, mine, theirs = dst[n:], mine[n:], theirs[n:]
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
func foldIn[T any](t *team, f *fold, mine, acc, spare []T, op Op[T]) []T {
	switch {
	case f.me == noPeer:
		t.send(f.partner, sys.Bytes(mine))
	case f.partner != noPeer:
		combineWith(t, noPeer, nil, f.partner, acc, mine, spare, op)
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
func halve[T any](t *team, f *fold, mine, acc, spare []T, b *blocks, op Op[T]) {
	first := 0
	for bit, count := 1, f.size/2; count > 0; bit, count = 2*bit, count/2 {
		given := first + count
		if f.me&bit != 0 {
			first, given = given, first
		}
		peer := f.member(f.me ^ bit)
		combineWith(t, peer, span(mine, b, given, given+count), peer, span(acc, b, first, first+count), span(mine, b, first, first+count), spare, op)
		mine = acc
	}
}

// commutative holds the code addresses of the declared operations. It is written only while packages initialise.
var commutative = map[uintptr]bool{}

// DeclareCommutative says that swapping the operands of these operations changes no bit of the result, which saves
// a long reduction one copy. It is the commute argument of MPI_Op_create. Call it only from an init function, and
// not with closures, which share their code.
func DeclareCommutative[T any](ops ...Op[T]) {
	for _, op := range ops {
		commutative[codeAddress(op)] = true
	}
}

func commutes[T any](op Op[T]) bool { return commutative[codeAddress(op)] }

// codeAddress identifies a function, since Go cannot compare them. Value.Pointer would move closures to the heap.
func codeAddress[T any](op Op[T]) uintptr { return uintptr(reflect.ValueOf(op).UnsafePointer()) }
