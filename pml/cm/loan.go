package cm

import (
	"runtime"
	"slices"

	"github.com/volley/volley/mtl"
)

const (
	slotSize     = 8 << 10       // holds any short message
	slotStride   = slotSize + 64 // so that slots start in different cache sets
	longestPiece = 1 << 30

	mostPosted   = 64 // receives of callers' that the transport holds
	sendSlots    = 192
	slotsPerPeer = 16 // so that one that has stopped leaves enough for the rest
	slotCount    = 1 + mostPosted + sendSlots
	arenaSize    = slotCount * slotStride
	mostLoans    = 4096
)

// A loan is a buffer that the transport has, and the reason why.
type loan struct {
	id      mtl.Op
	purpose loanPurpose
	slot    []byte // of the arena, or else
	pinner  runtime.Pinner

	peer    *peer
	receive *recvOp
	send    *sendOp
	message *message
}

type loanPurpose uint8

const (
	unused loanPurpose = iota
	overflowing
	posting
	sendingShort
	sendingPiece
	fetchingPiece
	writtenOff // nobody waits for it, and it may never come back
	purposes
)

type loans struct {
	table     []*loan
	idle      []*loan
	freeSlots [][]byte
	lent      [purposes]int
}

// carve also makes a loan for each slot, so that short messages never allocate one.
func (t *loans) carve(arena []byte) {
	first := make([]loan, slotCount)
	for i := range first {
		first[i].id = mtl.Op(i)
		t.table = append(t.table, &first[i])
	}
	t.idle = slices.Clone(t.table)
	for i := slotCount - 1; i >= 0; i-- {
		t.freeSlots = append(t.freeSlots, arena[i*slotStride:][:slotSize:slotSize])
	}
}

// lend returns nil if there is no room. The last loan and the last slot are kept for the overflow.
func (t *loans) lend(purpose loanPurpose, p *peer) *loan {
	slotted, reserve := purpose <= sendingShort, 1
	if purpose == overflowing {
		reserve = 0
	}
	if mostLoans-len(t.table)+len(t.idle) <= reserve || slotted && len(t.freeSlots) <= reserve {
		return nil
	}
	if len(t.idle) == 0 {
		t.idle = append(t.idle, &loan{id: mtl.Op(len(t.table))})
		t.table = append(t.table, t.idle[0])
	}
	n := pop(&t.idle)
	if n.purpose, n.peer = purpose, p; slotted {
		n.slot = pop(&t.freeSlots)
	}
	t.lent[purpose]++
	return n
}

// takeBack follows the completion, or a refusal.
func (t *loans) takeBack(n *loan) {
	if n.slot != nil {
		t.freeSlots = append(t.freeSlots, n.slot)
	} else {
		n.pinner.Unpin()
	}
	t.lent[n.purpose]--
	n.purpose, n.slot, n.peer, n.receive, n.send, n.message = unused, nil, nil, nil, nil, nil
	t.idle = append(t.idle, n)
}

// writeOff lets an operation end without its loan, whose buffer stays pinned.
func (t *loans) writeOff(n *loan) {
	t.lent[n.purpose]--
	t.lent[writtenOff]++
	n.purpose, n.peer, n.receive, n.send, n.message = writtenOff, nil, nil, nil, nil
}

// recall cancels a receive, and reports whether that has ended it.
func (l *Layer) recall(n *loan) bool {
	l.disturb()
	if l.transport != nil && !l.transport.Cancel(n.id) {
		return false
	}
	l.takeBack(n)
	return true
}
