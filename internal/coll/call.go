package coll

import (
	"context"
	"errors"
	"fmt"

	"github.com/volley/volley/internal/core"
	"github.com/volley/volley/internal/request"
	"github.com/volley/volley/pml"
)

// A call is one member's part in one collective.
type call struct {
	comm      *Comm
	messages  pml.Comm
	ctx       context.Context
	kind      Kind
	tag       int
	wanted    int // the tag to receive; with AnyTag, a message of the wrong call is detected at once
	err       error
	combining bool // the caller's Op is running
	pending   []transfer
	scratch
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

// from returns the team numbered so that root is 0.
func (t team) from(root int) team {
	t.shift, t.me = root, (t.me+t.size-root)%t.size
	return t
}

// startSend and startRecv begin transfers, which wait finishes.

func (t *team) startSend(to int, buf []byte) {
	if t.err == nil && to != noPeer {
		rank := t.rank(to)
		if h := t.messages.Isend(rank, t.tag, buf, false); !h.WasSent() {
			t.pending = append(t.pending, transfer{h, rank, len(buf)})
		}
	}
}

func (t *team) startRecv(from int, buf []byte) {
	if t.err == nil && from != noPeer {
		rank := t.rank(from)
		t.pending = append(t.pending, transfer{t.messages.Irecv(rank, t.wanted, buf), rank, len(buf)})
	}
}

// exchange sends, receives, and finishes all that was started.
func (t *team) exchange(to int, out []byte, from int, in []byte) {
	t.startSend(to, out)
	if t.err == nil && from != noPeer {
		rank := t.rank(from)
		status, err := t.messages.Recv(t.ctx, rank, t.wanted, in)
		if err != nil || status.Tag != t.tag || status.Len != len(in) {
			t.failWith(rank, len(in), status, err)
		}
	}
	if len(t.pending) > 0 {
		t.wait()
	}
}

func (t *team) send(to int, buf []byte)   { t.exchange(to, buf, noPeer, nil) }
func (t *team) recv(from int, buf []byte) { t.exchange(noPeer, nil, from, buf) }

// wait finishes the pending transfers. It cannot hang after an error, which cancels the unmatched ones.
func (c *call) wait() {
	for _, t := range c.pending {
		if status, err := t.Block(c.ctx); c.err == nil && (err != nil || status.Tag != c.tag || status.Len != t.length) {
			c.failWith(t.rank, t.length, status, err)
		}
	}
	clear(c.pending)
	c.pending = c.pending[:0]
}

func (c *call) failWith(rank, length int, status core.Status, err error) {
	if transfer, ok := errors.AsType[*core.OpError](err); ok {
		err = transfer.Err
	}
	switch {
	case errors.Is(err, core.ErrPeerClosed):
		err = fmt.Errorf("%w: %w", core.ErrAbandoned, err)
	case errors.Is(err, core.ErrCanceled):
		err = c.comm.withdrawnFrom(rank)
	case err != nil && !errors.Is(err, core.ErrTruncated):
	case status.Tag != c.tag:
		err = fmt.Errorf("%w: %w", core.ErrAbandoned, errDisagreement)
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

var errDisagreement = core.Invalidf("the members disagree about the operation, its root or its counts")

// fail abandons the call because of a local error.
func (c *call) fail(err error) {
	if c.err == nil {
		c.err = c.comm.describe(c.kind, core.ProcNull, err)
		c.comm.abandon(c, err)
	}
}
