package coll

import (
	"context"
	"sync/atomic"

	"github.com/volley/volley/internal/request"
	"github.com/volley/volley/internal/sys"
	"github.com/volley/volley/internal/sys/cacheline"
	"github.com/volley/volley/pml"
)

// A call is one member's part in one collective.
type call struct {
	comm      *Comm
	messages  pml.Comm
	everyone  team            // all members
	ctx       context.Context // of a call that waits
	recorder  *schedule       // of one that does not
	kind      Kind
	number    uint64 // 0 if only some members make the call
	digest    uint64
	tag       int
	err       error
	hasSent   bool
	combining bool // the caller's Op is running
	overlaps  bool // earlier calls may be unfinished, so this one must not wait without checkInterrupt
	pending   []transfer
	scratch

	// These hold the call's number once it has been cancelled, and once it has to fail for any reason.
	canceled, interrupted atomic.Uint64

	// Comm.mu guards these.
	older, newer *call
	admit        func() // set while it is postponed
}

func (c *call) init(comm *Comm) {
	c.comm, c.messages, c.everyone = comm, comm.Messages, team{call: c, size: comm.Size, me: comm.Rank}
}

type transfer struct {
	request.Handle
	rank, length int
}

func (c *call) isend(rank int, buf []byte) {
	if h := c.messages.Isend(rank, c.tag, buf, false); !h.WasSent() {
		c.pending = append(c.pending, transfer{h, rank, len(buf)})
	}
	if !c.hasSent && c.comm.firstPeer.Load() != int32(rank) {
		c.comm.firstPeer.Store(int32(rank))
	}
	c.hasSent = true
}

func (c *call) irecv(rank int, buf []byte) {
	c.pending = append(c.pending, transfer{c.messages.Irecv(rank, c.tag, buf), rank, len(buf)})
}

// copy is the built-in function, in its place among the transfers.
func (c *call) copy(dst, src []byte) (copied int) {
	copied = min(len(dst), len(src))
	switch s := c.recorder; {
	case c.err != nil || sys.SameStart(dst, src):
	case s != nil && (s.behind || copied > longestCopyAtStart):
		s.record(copyStep, noPeer, dst, src)
	default:
		move(dst, src)
	}
	return copied
}

// move is copy, and quicker.
func move(dst, src []byte) {
	if sys.Overlap(dst, src) {
		copy(dst, src)
	} else {
		cacheline.Copy(dst, src)
	}
}

// wait finishes the pending transfers. It cannot hang after an error, which cancels the unmatched ones.
func (c *call) wait() {
	if c.recorder != nil || len(c.pending) > 0 {
		c.waitOrRecord()
	}
}

func (c *call) waitOrRecord() {
	if c.recorder != nil {
		c.recorder.recordWait()
		return
	}
	if c.overlaps {
		c.checkInterrupt()
	}
	for _, t := range c.pending {
		status, err := t.Block(c.ctx)
		c.check(t.rank, t.length, status, err)
	}
	c.forgetPending()
}

func (c *call) forgetPending() {
	clear(c.pending)
	c.pending = c.pending[:0]
}
