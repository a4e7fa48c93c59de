package coll

import (
	"errors"
	"math/bits"

	"github.com/volley/volley/internal/sys"
)

// An Op sets acc[i] = acc[i] op in[i].
type Op[T any] = func(acc, in []T)

// cachedRun is how many bytes are copied and combined at a time, so that they are fetched once.
const cachedRun = 8 << 10

// absorb is the step of every reduction. It sends out, receives a member's operand, and leaves in
// dst that operand combined with mine, in the members' order. dst is mine, or does not overlap it
// or out. spare is scratch, at least as long.
func absorb[T any](t *team, to int, out []T, from int, dst, mine, spare []T, op Op[T]) {
	theyLead, inPlace := from < t.me, same(dst, mine)
	if len(mine)*sys.Sizeof[T]() >= cachedRun && commutes(&t.lastOp, op) {
		theyLead = !inPlace // the order that needs no copy
	}
	theirs := spare[:len(mine)]
	if theyLead && !inPlace {
		theirs = dst
	}
	t.exchange(to, sys.Bytes(out), from, sys.Bytes(theirs))
	if t.err != nil || len(mine) == 0 {
		return
	}
	t.combining = true
	defer t.endIfCombining()
	for run := max(cachedRun/max(sys.Sizeof[T](), 1), 1); len(mine) > 0; {
		n := min(run, len(mine))
		switch dst, mine, theirs := dst[:n:n], mine[:n:n], theirs[:n:n]; {
		case theyLead && inPlace:
			op(theirs, mine)
			copy(dst, theirs)
		case theyLead:
			op(dst, mine)
		default:
			if !inPlace {
				copy(dst, mine)
			}
			op(dst, theirs)
		}
		dst, mine, theirs = dst[n:], mine[n:], theirs[n:]
	}
	t.combining = false
}

// endIfCombining is for an operation that panics. The caller may recover, and the other members must not
// wait for it.
func (c *call) endIfCombining() {
	if c.combining {
		c.combining = false
		c.fail(errOpPanicked)
		_ = c.end()
	}
}

var errOpPanicked = errors.New("the operation panicked")

// A fold brings a team down to a power of two, the cube, by pairing neighbours at its start. The
// second of each pair hands its operand to the first and sits out, which keeps the order.
type fold struct {
	size, pairs int
	me          int // in the cube; nobody for one who sits out
	partner     int // in the team; nobody outside the pairs
}

func (t *team) fold() fold {
	size := 1 << (bits.Len(uint(t.size)) - 1)
	pairs := t.size - size
	switch {
	case t.me >= 2*pairs:
		return fold{size, pairs, t.me - pairs, nobody}
	case t.me%2 == 0:
		return fold{size, pairs, t.me / 2, t.me + 1}
	}
	return fold{size, pairs, nobody, t.me - 1}
}

// member returns the team's number for a corner of the cube, or the team's size for its size.
func (f *fold) member(corner int) int { return corner + min(corner, f.pairs) }

// position returns which block a corner is left with after halve.
func (f *fold) position(corner int) int {
	return int(bits.Reverse(uint(corner)) >> (bits.UintSize - bits.Len(uint(f.size-1))))
}

// foldIn returns what this member contributes to the cube: mine, or acc if it has a partner.
func foldIn[T any](t *team, f *fold, mine, acc, spare []T, op Op[T]) []T {
	switch {
	case f.me == nobody:
		t.send(f.partner, sys.Bytes(mine))
	case f.partner != nobody:
		absorb(t, nobody, nil, f.partner, acc, mine, spare, op)
		return acc
	}
	return mine
}

// foldOut hands the result to those who sat out.
func (t *team) foldOut(f *fold, result []byte) {
	if f.me == nobody {
		t.recv(f.partner, result)
	} else {
		t.send(f.partner, result)
	}
}

// halve leaves each corner of the cube with one block of the reduction, in acc. The nearest corners
// meet first, so that each partial result covers consecutive members.
func halve[T any](t *team, f *fold, mine, acc, spare []T, b *blocks, op Op[T]) {
	first := 0
	for bit, count := 1, f.size/2; count > 0; bit, count = 2*bit, count/2 {
		given := first + count
		if f.me&bit != 0 {
			first, given = given, first
		}
		peer := f.member(f.me ^ bit)
		absorb(t, peer, span(mine, b, given, given+count), peer, span(acc, b, first, first+count), span(mine, b, first, first+count), spare, op)
		mine = acc
	}
}
