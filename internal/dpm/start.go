package dpm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"

	"github.com/volley/volley/internal/core"
	"github.com/volley/volley/internal/ft"
)

// The flags of the agreement in awaitStart. A member that cannot go on clears one.
const (
	noneGaveUp = 1 << iota
	validArguments
	portOpen
	ready = noneGaveUp | validArguments | portOpen
)

// awaitStart returns once all members have agreed to begin a meeting. Meanwhile the leader calls lead, which waits for the other
// side, and whose context ends if a member gives up. This is an agreement and not a collective, so that a meeting which never
// begins leaves the communicator usable.
func awaitStart(ctx, graceCtx context.Context, p Side, lead func(context.Context) error) error {
	agreement, err := p.Recovery.LazyAgree()
	if err != nil {
		return err
	}
	flags, err := vote(ctx, p, agreement, lead)
	pending := agreement.Vote(flags)
	if err != nil {
		return err
	}

	graceCtx, cancel := p.Members.UntilBroken(graceCtx)
	defer cancel()
	outcome, err := pending.Wait(graceCtx)
	if errors.Is(err, core.ErrPending) {
		err = cmp.Or(p.Members.Failure(), ctx.Err())
		go func() { // the others may yet decide to go on
			if outcome, late := pending.Wait(context.Background()); late == nil && outcomeError(outcome) == nil {
				p.Members.Abandon()
			}
		}()
	}
	if err == nil && outcomeError(outcome) != nil {
		err = cmp.Or(ctx.Err(), p.Members.Failure(), outcomeError(outcome))
	}
	return err
}

// vote waits until this member has a reason to vote. The error says why it cannot go on.
func vote(ctx context.Context, p Side, agreement ft.LazyAgreement, lead func(context.Context) error) (flags uint64, err error) {
	if p.Leader < 0 || p.Leader >= p.Members.Size {
		return ready &^ validArguments, core.Invalidf("root %d is not from 0 to %d", p.Leader, p.Members.Size-1)
	}
	waiting, cancel := p.Members.UntilBroken(ctx)
	defer cancel()
	go func() {
		select {
		case <-agreement.Triggered():
			cancel()
		case <-waiting.Done():
		}
	}()
	gaveUp := func() error { return cmp.Or(ctx.Err(), p.Members.Failure()) }
	switch {
	case gaveUp() != nil:
		return ready &^ noneGaveUp, gaveUp()
	case p.Members.Rank != p.Leader:
		<-waiting.Done()
		if gaveUp() != nil {
			return ready &^ noneGaveUp, gaveUp()
		}
		return ready, nil
	}
	switch err := lead(waiting); {
	case err == nil:
		return ready, nil
	case errors.Is(err, errPortClosed):
		return ready &^ portOpen, err
	case errors.Is(err, core.ErrInvalid):
		return ready &^ validArguments, err
	}
	return ready &^ noneGaveUp, gaveUp() // if that is nil, the outcome says which member has
}

// awaitSocket is awaitStart for a side that opens the meeting, once all its members have come. If open fails, the first
// round of the handshake brings its error to every member.
func awaitSocket(ctx, graceCtx context.Context, p Side, link *socket, open func(context.Context) (net.Conn, error)) error {
	arrival, err := p.Recovery.LazyAgree()
	if err != nil {
		return err
	}
	arrived := arrival.Vote(ready)
	return awaitStart(ctx, graceCtx, p, func(ctx context.Context) error {
		if outcome, err := arrived.Wait(ctx); err != nil || outcomeError(outcome) != nil {
			return core.ErrAbandoned
		}
		link.conn, link.err = open(ctx)
		return ctx.Err()
	})
}

var errPortClosed = fmt.Errorf("%w: the root's port", core.ErrClosed)

func outcomeError(o ft.Outcome) error {
	switch {
	case len(o.Unacknowledged) > 0:
		return fmt.Errorf("%w: rank %d", core.ErrProcFailed, o.Unacknowledged[0])
	case o.Flags&portOpen == 0:
		return errPortClosed
	case o.Flags != ready || len(o.Gone) > 0:
		return fmt.Errorf("%w: it gave up waiting for the other side", core.ErrAbandoned)
	}
	return nil
}
