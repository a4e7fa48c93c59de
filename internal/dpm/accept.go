package dpm

import (
	"context"
	"errors"
	"net"
	"time"

	"github.com/volley/volley/internal/core"
)

// Connect connects to the group that accepts at address. Only the leader needs the address. If the other side hangs up half-way,
// as it does on a client that keeps others waiting, this one calls again.
func (s *Service) Connect(ctx context.Context, p Side, address string) error {
	graceCtx, cancel := after(ctx, grace)
	defer cancel()
	for calls := 0; ; calls++ {
		link := &socket{}
		err := awaitSocket(ctx, graceCtx, p, link, func(ctx context.Context) (net.Conn, error) { return s.call(ctx, address, calls) })
		if err == nil {
			err = s.handshakeInGrace(ctx, graceCtx, p, link)
		}
		link.close()
		if err == nil && p.Members.Rank == p.Leader {
			warmCtx, cancel := context.WithTimeout(ctx, warmTime)
			p.Warm(warmCtx)
			cancel()
		}
		if !errors.Is(err, errHungUp) {
			return err
		}
	}
}

// The leader that has called also makes the first link, since that direction is known to work. The link tells each leader how the
// other has left, and carries their members' requests to dial back. After warmTime it goes on being made in the background.
const warmTime = time.Second

func (s *Service) handshakeInGrace(ctx, graceCtx context.Context, p Side, link *socket) error {
	halfGraceCtx, cancel := after(ctx, grace/2)
	defer cancel()
	defer context.AfterFunc(halfGraceCtx, link.close)()
	err := s.Handshake(graceCtx, p, link)
	if errors.Is(err, context.Canceled) {
		return ctx.Err()
	}
	return err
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
	for {
		var c client
		err := awaitStart(ctx, graceCtx, p, func(ctx context.Context) (err error) {
			if port == nil || port.service != s {
				return core.Invalidf("the root needs a port of its own process")
			}
			c, err = port.next(ctx)
			return err
		})
		if err != nil {
			if c.conn != nil {
				port.queue(c.conn)
			}
			return err
		}
		link := &socket{conn: c.conn, server: true, patience: c.patience, impatient: port.hasClients}
		err = s.handshakeInGrace(ctx, graceCtx, p, link)
		link.close()
		if _, shared := errors.AsType[sharedError](err); !shared {
			return err
		}
		s.Logger.Debug("volley: passed over a caller at a port", "reason", err)
	}
}
