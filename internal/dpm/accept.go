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

// Connect meets the party that accepts at an address, which only the leader needs.
func (s *Service) Connect(ctx context.Context, p Party, address string) error {
	wire := &socket{open: func(ctx context.Context) (net.Conn, error) { return s.dial(ctx, address) }}
	defer wire.close()
	return s.Meet(ctx, p, wire)
}

// grace is how long a meeting that has begun may outlast its context. The leader hangs up half-way through,
// which unlike leaving a collective has no effect. On a busy machine a sound caller can need a quarter of a second.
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

// Accept meets the next party that connects to port, which only the leader needs. One that fails on the
// way is passed over.
func (s *Service) Accept(ctx context.Context, p Party, port *Port) error {
	lenient, cancel := after(ctx, grace)
	defer cancel()
	impatient, cancel := after(ctx, grace/2)
	defer cancel()
	for {
		conn, err := s.awaitCaller(ctx, lenient, p, port)
		if err != nil {
			return err
		}
		wire := &socket{conn: conn, patience: s.Timeout}
		stop := context.AfterFunc(impatient, wire.close)
		err = s.Meet(lenient, p, wire)
		stop()
		wire.close()
		if errors.Is(err, context.Canceled) {
			return ctx.Err()
		} else if _, refused := errors.AsType[refusal](err); !refused {
			return err
		}
		s.Logger.Debug("volley: passed over a caller at a port", "reason", err)
	}
}

// The flags of a muster. Each is cleared by a member that cannot go on.
const (
	nobodyLeft = 1 << iota
	soundArguments
	portOpen
	ready = nobodyLeft | soundArguments | portOpen
)

// awaitCaller returns once all members have agreed to meet a caller, whom the leader then has. It is an
// agreement and no collective, so that giving up has no effect.
func (s *Service) awaitCaller(ctx, lenient context.Context, p Party, port *Port) (conn net.Conn, err error) {
	muster, err := p.Recovery.Muster()
	if err != nil {
		return nil, err
	}
	flags, leads := uint64(ready), p.Members.Rank == p.Leader
	var callers chan net.Conn
	switch {
	case p.Leader < 0 || p.Leader >= p.Members.Size:
		flags, err = ready&^soundArguments, core.Invalidf("root %d is not from 0 to %d", p.Leader, p.Members.Size-1)
	case leads && (port == nil || port.service != s):
		flags, err = ready&^soundArguments, core.Invalidf("the root needs a port of its own process")
	case ctx.Err() != nil || p.Members.Failure() != nil:
		flags, err = ready&^nobodyLeft, cmp.Or(ctx.Err(), p.Members.Failure())
	default:
		if leads {
			callers = port.callers
		}
		select {
		case conn = <-callers:
			if conn == nil {
				flags, err = ready&^portOpen, errPortClosed
			}
		case <-muster.Called():
			if leads { // so it is not because of a caller
				flags &^= nobodyLeft
			}
		case <-p.Members.Broken():
			flags, err = ready&^nobodyLeft, p.Members.Failure()
		case <-ctx.Done():
			flags, err = ready&^nobodyLeft, ctx.Err()
		}
	}
	pending := muster.Answer(flags)
	if err != nil {
		return nil, err
	}

	lenient, cancel := p.Members.UntilBroken(lenient)
	defer cancel()
	outcome, err := pending.Wait(lenient)
	if errors.Is(err, core.ErrPending) {
		err = cmp.Or(p.Members.Failure(), ctx.Err())
		go func() { // the others may yet decide to go on
			if outcome, late := pending.Wait(context.Background()); late == nil && objection(outcome) == nil {
				p.Members.Abandon()
			}
		}()
	}
	if err == nil && objection(outcome) != nil {
		err = cmp.Or(ctx.Err(), p.Members.Failure(), objection(outcome))
	}
	if err != nil && conn != nil {
		port.queue(conn)
		conn = nil
	}
	return conn, err
}

var errPortClosed = fmt.Errorf("%w: the root's port", core.ErrClosed)

func objection(o ft.Outcome) error {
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
