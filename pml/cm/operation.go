package cm

import (
	"runtime"
	"slices"

	"github.com/volley/volley/mtl"
	"github.com/volley/volley/pml/base"
)

const (
	slotSize     = 8 << 10       // holds any short message
	slotStride   = slotSize + 64 // so that slots start in different cache sets
	longestPiece = 1 << 30

	mostPosted     = 64 // receives of callers' that the transport holds
	sendSlots      = 192
	slotsPerPeer   = 16 // so that one that has stopped leaves enough for the rest
	slotCount      = 1 + mostPosted + sendSlots
	arenaSize      = slotCount * slotStride
	mostOperations = 4096
)

// An operation is a send or a receive that the transport has, with its buffer.
type operation struct {
	id      mtl.Op
	purpose purpose
	slot    []byte // of the arena, or else
	pinner  runtime.Pinner

	peer    *peer
	receive *base.Recv
	send    *sendOp
	message *message
	bulk    *bulk // that has it

	cancelErr error // of a receive that the transport has been asked to cancel
}

type purpose uint8

const (
	unused purpose = iota
	overflowing
	posting
	sendingShort
	sendingPiece
	fetchingPiece
	abandoned // nobody waits for it, and it may never come back
	purposes
)

type operations struct {
	table     []*operation
	idle      []*operation
	freeSlots [][]byte
	pending   [purposes]int
}

// carve also makes an operation for each slot, so that short messages never allocate one.
func (t *operations) carve(arena []byte) {
	first := make([]operation, slotCount)
	for i := range first {
		first[i].id = mtl.Op(i)
		t.table = append(t.table, &first[i])
	}
	t.idle = slices.Clone(t.table)
	for i := slotCount - 1; i >= 0; i-- {
		t.freeSlots = append(t.freeSlots, arena[i*slotStride:][:slotSize:slotSize])
	}
}

// acquire returns nil if there is no room. The last operation and the last slot are kept for the overflow.
func (t *operations) acquire(purpose purpose, p *peer) *operation {
	slotted, reserve := purpose <= sendingShort, 1
	if purpose == overflowing {
		reserve = 0
	}
	if mostOperations-len(t.table)+len(t.idle) <= reserve || slotted && len(t.freeSlots) <= reserve {
		return nil
	}
	if len(t.idle) == 0 {
		t.idle = append(t.idle, &operation{id: mtl.Op(len(t.table))})
		t.table = append(t.table, t.idle[0])
	}
	n := pop(&t.idle)
	n.purpose, n.peer, n.cancelErr = purpose, p, nil
	if slotted {
		n.slot = pop(&t.freeSlots)
	}
	t.pending[purpose]++
	return n
}

// retire follows the completion, or a refusal.
func (t *operations) retire(n *operation) {
	if n.slot != nil {
		t.freeSlots = append(t.freeSlots, n.slot)
	} else {
		n.pinner.Unpin()
	}
	t.pending[n.purpose]--
	n.purpose, n.slot, n.peer, n.receive, n.send, n.message, n.bulk = unused, nil, nil, nil, nil, nil, nil
	t.idle = append(t.idle, n)
}

// abandon lets a request end while the transport still has n, whose buffer stays pinned. It is never a caller's.
func (t *operations) abandon(n *operation) {
	t.pending[n.purpose]--
	t.pending[abandoned]++
	n.purpose, n.peer, n.receive, n.send, n.message = abandoned, nil, nil, nil, nil
}

// isLost reports whether n is a piece whose request fails as soon as the transport lets go.
func (n *operation) isLost() bool {
	return n.send != nil && n.send.lost != nil || n.message != nil && n.message.lost != nil
}

// recall cancels a receive, and reports whether that has ended it.
func (l *Layer) recall(n *operation) bool {
	l.disarm()
	if l.transport != nil && !l.transportOf(n.bulk).Cancel(n.id) {
		return false
	}
	l.retire(n)
	return true
}

func pop[T any](stack *[]T) (top T) {
	last := len(*stack) - 1
	top, (*stack)[last] = (*stack)[last], top
	*stack = (*stack)[:last]
	return top
}
