package coll

import (
	"errors"
	"fmt"

	"github.com/volley/volley/internal/core"
)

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
