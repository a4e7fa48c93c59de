package volley

import (
	"context"
	"sync"

	"github.com/volley/volley/internal/core"
	"github.com/volley/volley/internal/ft"
)

// acknowledged is the failures that a communicator has acknowledged.
type acknowledged struct {
	mu    sync.Mutex
	ranks []int // in everyone, in order; it is replaced and never changed
}

// Failed returns the members known to have failed, in rank order. It has every one that an operation
// has reported. With the parameter ft, it soon has any that fails.
func (c *Comm) Failed() Group { return c.groupAt(c.process.layer.Failures(c.everyone.members)) }

// AckFailed acknowledges the members known to have failed, and returns all acknowledged so far. Until
// then, receives and probes from [AnySource] that find no message, pending ones too, end with
// [ErrProcFailed], and OpError.Rank names the failed member.
func (c *Comm) AckFailed() Group {
	c.acknowledged.mu.Lock()
	defer c.acknowledged.mu.Unlock()
	c.acknowledged.ranks = c.process.layer.Failures(c.everyone.members)
	failed := c.groupAt(c.acknowledged.ranks)
	c.messages.Acknowledge(failed.members)
	return failed
}

func (c *Comm) groupAt(ranks []int) Group {
	g, _ := c.everyone.Include(ranks...) // they are distinct members
	return g
}

// Revoke makes every pending and later operation on c fail with [ErrRevoked] at every member, except
// Agree, Shrink and transfers that have matched. It is not collective, and does not wait.
func (c *Comm) Revoke() { c.recovery.Revoke() }

// Agree returns the AND of the survivors' flags, and of those of any member that failed after giving
// its own. All survivors get the same value and the same error: [ErrProcFailed] if a member has failed
// and not all of them had acknowledged it. [Comm.Failed] then has that member.
//
// All members start their Agrees and Shrinks in the same order. Both skip members that have closed, or
// freed c. If ctx ends they go on in the background, and return an error that is both [ErrPending] and ctx's.
func (c *Comm) Agree(ctx context.Context, flags uint64) (uint64, error) {
	c.acknowledged.mu.Lock()
	acked := c.acknowledged.ranks
	c.acknowledged.mu.Unlock()
	outcome, err := c.agree(ctx, flags, acked, nil)
	if err != nil {
		return 0, processError("agree", err)
	}
	if len(outcome.Unacknowledged) == 0 {
		return outcome.Flags, nil
	}
	name := c.everyone.Name(outcome.Unacknowledged[0])
	rank, named := c.peers.Rank(name)
	if !named { // it is on this side of an intercommunicator
		rank = ProcNull
	}
	return outcome.Flags, &OpError{Op: "agree", Rank: rank, Tag: AnyTag, Host: c.process.directory.KnownHost(name), Err: core.ErrProcFailed}
}

func (c *Comm) agree(ctx context.Context, flags uint64, acked []int, prepare func(number uint64)) (ft.Outcome, error) {
	pending, err := c.recovery.Agree(flags, acked, prepare)
	if err != nil {
		return ft.Outcome{}, err
	}
	return pending.Wait(ctx)
}

// Shrink returns the survivors as a new Comm, in their order and the same at each of them. A member
// that fails during the call may still be in it. If no member of an intercommunicator's other side is
// left, the result is an ordinary Comm. [Comm.Agree] has the rules that they share.
func (c *Comm) Shrink(ctx context.Context) (*Comm, error) {
	var id commID
	done := func() {}
	defer func() { done() }()
	outcome, err := c.agree(ctx, 0, nil, func(number uint64) {
		id = c.id.child(byAgreement, number)
		done = c.process.expect(id)
	})
	if err != nil {
		return nil, processError("shrink", err)
	}
	gone := c.groupAt(outcome.Gone)
	return c.process.newComm(id, c.local.Difference(gone), c.remote.Difference(gone)), nil
}

// OnFailure has f called with each process that is found to have failed from now on, this one included
// if the others give up on it. Handlers run one at a time in registration order, off the message path,
// and may use the library.
func (p *Process) OnFailure(f func(Name)) (remove func()) { return p.failures.OnFailure(f) }
