package coll

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/volley/volley/internal/core"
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

// A team is the members among whom an algorithm runs, numbered from 0.
type team struct {
	*call
	size, me int
	ranks    []int // each member's rank in the communicator; nil if that is its number
	shift    int   // added to a number, modulo size, before it indexes ranks

	substitute, replaced int // the rank substitute takes the place of the rank replaced
}

// noPeer is like MPI_PROC_NULL: a send to it or a receive from it does nothing.
const noPeer = -1

func (t *team) rank(number int) int {
	number += t.shift
	if number >= t.size {
		number -= t.size
	}
	if t.ranks == nil {
		return number
	}
	if rank := t.ranks[number]; rank != t.replaced {
		return rank
	}
	return t.substitute
}

// after and before return the member at a distance round the ring, which is at most the team's size.

func (t *team) after(distance int) int {
	if member := t.me + distance; member < t.size {
		return member
	}
	return t.me + distance - t.size
}

func (t *team) before(distance int) int { return t.after(t.size - distance) }

// from returns the team numbered so that root is 0.
func (t team) from(root int) team {
	t.shift, t.me = root, t.before(root)
	return t
}

// startSend and startRecv begin transfers, which wait finishes.

func (t *team) startSend(to int, buf []byte) {
	switch {
	case t.err != nil || to == noPeer:
	case t.recorder != nil && t.recorder.behind:
		t.recorder.record(sendStep, t.rank(to), nil, buf)
	default:
		t.isend(t.rank(to), buf)
	}
}

func (t *team) startRecv(from int, buf []byte) {
	switch {
	case t.err != nil || from == noPeer:
	case t.recorder != nil:
		t.recorder.record(startRecvStep, t.rank(from), buf, nil)
	default:
		t.irecv(t.rank(from), buf)
	}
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

// exchange sends, receives, and finishes all that was started.
func (t *team) exchange(to int, out []byte, from int, in []byte) {
	t.startSend(to, out)
	t.recv(from, in)
}

// send and recv also finish all that was started.

func (t *team) send(to int, buf []byte) {
	t.startSend(to, buf)
	t.wait()
}

func (t *team) recv(from int, buf []byte) {
	switch {
	case t.err != nil || from == noPeer:
	case t.recorder != nil:
		t.recorder.record(recvStep, t.rank(from), buf, nil)
		return
	case t.overlaps:
		t.irecv(t.rank(from), buf)
	default:
		rank := t.rank(from)
		status, err := t.messages.Recv(t.ctx, rank, t.tag, buf)
		t.check(rank, len(buf), status, err)
	}
	t.wait()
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

// check takes the result of a transfer.
func (c *call) check(rank, length int, status core.Status, err error) {
	if err != nil || status.Len != length {
		c.failWith(rank, length, status, err)
	}
}

// checkInterrupt fails the call if it has been cancelled, or cannot finish.
func (c *call) checkInterrupt() {
	switch {
	case c.err != nil || c.number == 0:
	case c.canceled.Load() == c.number:
		c.fail(core.ErrCanceled)
	case c.interrupted.Load() == c.number:
		c.failBecause(c.comm.Failure())
	}
}

func (c *call) failWith(rank, length int, status core.Status, err error) {
	if errors.Is(err, core.ErrCanceled) {
		c.checkInterrupt()
	}
	if c.err != nil {
		return
	}
	if transfer, ok := errors.AsType[*core.OpError](err); ok {
		err = transfer.Err
	}
	switch {
	case errors.Is(err, core.ErrPeerClosed):
		err = fmt.Errorf("%w: %w", core.ErrAbandoned, err)
	case errors.Is(err, core.ErrCanceled):
		err = c.comm.withdrawnFrom(rank)
	case err != nil && !errors.Is(err, core.ErrTruncated):
	default:
		err = fmt.Errorf("%w: %w", core.ErrAbandoned, core.Invalidf("it sent %d bytes where %d were expected", status.Len, length))
	}
	err = c.comm.rootCause(err)
	c.err = c.comm.describe(c.kind, rank, err)
	if errors.Is(err, core.ErrClosed) || errors.Is(err, core.ErrRevoked) { // the other members find these out for themselves
		c.messages.Fail(err)
	} else {
		c.comm.abandon(c, err)
	}
	c.cancelPending()
}

// rootCause puts a member's failure in the place of another's leaving, which is most likely its result.
func (c *Comm) rootCause(err error) error {
	if errors.Is(err, core.ErrAbandoned) && !errors.Is(err, core.ErrInvalid) {
		if failed := c.Failures(); failed != nil {
			return &brokenError{core.ErrProcFailed, failed[0]}
		}
	}
	return err
}

var errDisagreement = fmt.Errorf("%w: %w", core.ErrAbandoned, core.Invalidf("the members disagree about the operation or its arguments"))

// fail abandons the call because of a local error.
func (c *call) fail(err error) {
	if c.err == nil {
		c.err = c.comm.describe(c.kind, core.ProcNull, err)
		c.comm.abandon(c, err)
		c.cancelPending()
	}
}

// failBecause fails a call of which the other members know that it cannot finish.
func (c *call) failBecause(cause error) {
	c.err = c.comm.describe(c.kind, core.ProcNull, c.comm.rootCause(cause))
	c.cancelPending()
}

func (c *call) cancelPending() {
	for _, t := range c.pending {
		t.Cancel()
	}
}
