package dpm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"time"

	"github.com/volley/volley/internal/core"
	"github.com/volley/volley/internal/ft"
)

// Connect connects to the group that accepts at address. Only the leader needs the address.
func (s *Service) Connect(ctx context.Context, p Side, address string) error {
	link := &socket{open: func(ctx context.Context) (net.Conn, error) { return s.dial(ctx, address) }}
	defer link.close()
	return s.Handshake(ctx, p, link)
}

// grace is how long a handshake that has begun may go on after its context has ended. The leader closes the socket
// after half of it, which leaves the communicator usable, unlike abandoning a collective. On a busy machine a healthy
// client can need a quarter of a second.
const grace = 3 * time.Second

// after returns a context that ends some time after ctx.
func after(ctx context.Context, delay time.Duration) (context.Context, context.CancelFunc) {
	later, cancel := context.WithCancel(context.WithoutCancel(ctx))
	stop := context.AfterFunc(ctx, func() { time.AfterFunc(delay, cancel) })
	return later, func() {
		stop()
		cancel()
	}
}

// Accept connects to the next client of port, skipping any that fails. Only the leader needs the port.
func (s *Service) Accept(ctx context.Context, p Side, port *Port) error {
	graceCtx, cancel := after(ctx, grace)
	defer cancel()
	halfGraceCtx, cancel := after(ctx, grace/2)
	defer cancel()
	for {
		conn, err := s.awaitClient(ctx, graceCtx, p, port)
		if err != nil {
			return err
		}
		link := &socket{conn: conn, timeout: s.Timeout}
		stop := context.AfterFunc(halfGraceCtx, link.close)
		err = s.Handshake(graceCtx, p, link)
		stop()
		link.close()
		if errors.Is(err, context.Canceled) {
			return ctx.Err()
		} else if _, shared := errors.AsType[sharedError](err); !shared {
			return err
		}
		s.Logger.Debug("volley: passed over a caller at a port", "reason", err)
	}
}

// The flags of the agreement in awaitClient. A member that cannot go on clears one.
const (
	noneGaveUp = 1 << iota
	validArguments
	portOpen
	ready = noneGaveUp | validArguments | portOpen
)

// awaitClient returns once all members have agreed to accept a client. The leader gets its connection. This is an
// agreement and not a collective, so that giving up leaves the communicator usable.
func (s *Service) awaitClient(ctx, graceCtx context.Context, p Side, port *Port) (conn net.Conn, err error) {
	agreement, err := p.Recovery.LazyAgree()
	if err != nil {
		return nil, err
	}
	flags, leads := uint64(ready), p.Members.Rank == p.Leader
	var clients chan net.Conn
	switch {
	case p.Leader < 0 || p.Leader >= p.Members.Size:
		flags, err = ready&^validArguments, core.Invalidf("root %d is not from 0 to %d", p.Leader, p.Members.Size-1)
	case leads && (port == nil || port.service != s):
		flags, err = ready&^validArguments, core.Invalidf("the root needs a port of its own process")
	case ctx.Err() != nil || p.Members.Failure() != nil:
		flags, err = ready&^noneGaveUp, cmp.Or(ctx.Err(), p.Members.Failure())
	default:
		if leads {
			clients = port.clients
		}
		select {
		case conn = <-clients:
			if conn == nil {
				flags, err = ready&^portOpen, errPortClosed
			}
		case <-agreement.Triggered():
			if leads { // only the leader sees clients, so another member must have given up
				flags &^= noneGaveUp
			}
		case <-p.Members.Broken():
			flags, err = ready&^noneGaveUp, p.Members.Failure()
		case <-ctx.Done():
			flags, err = ready&^noneGaveUp, ctx.Err()
		}
	}
	pending := agreement.Vote(flags)
	if err != nil {
		return nil, err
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
	if err != nil && conn != nil {
		port.queue(conn)
		conn = nil
	}
	return conn, err
}

var errPortClosed = fmt.Errorf("%w: the root's port", core.ErrClosed)

func outcomeError(o ft.Outcome) error {
	switch {
	case len(o.Unacknowledged) > 0:
		return fmt.Errorf("%w: rank %d", core.ErrProcFailed, o.Unacknowledged[0])
	case o.Flags&portOpen == 0:
		return errPortClosed
	case o.Flags != ready || len(o.Gone) > 0:
		return fmt.Errorf("%w: it gave up waiting for a caller", core.ErrAbandoned)
	}
	return nil
}
