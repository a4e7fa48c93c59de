package oob

import (
	"context"
	"errors"
	"fmt"
	"net"
)

var errUsed = errors.New("the peer has used this line already")

// Connect returns nil once Join has succeeded for id, whichever side dialled. It tries the candidates in order, without
// waiting long for each. Its error says what happened at each. It wraps [btl.ErrGone] if the peer is at none of them, and
// [btl.ErrPassing] if the network may be to blame.
func (c *Connector) Connect(ctx context.Context, id ConnID, candidates []Candidate) error {
	if id.Peer == c.config.Self {
		return errors.New("a process cannot dial itself")
	}
	if !c.enter() {
		return errClosed
	}
	defer c.tasks.Done()
	ctx, cancel := mergeCancel(ctx, c.ctx)
	defer cancel()

	s := c.slotFor(id)
	var err error
	if s.await(ctx, (*slotState).vacant) == proceed {
		err = c.dial(ctx, s, candidates)
	}
	// Even if this end's dial failed, the peer's may be about to succeed.
	switch {
	case s.await(ctx, (*slotState).vacant) == yield:
		return nil
	case ctx.Err() == nil || errors.Is(err, context.Cause(ctx)):
		return err
	}
	return errors.Join(context.Cause(ctx), err)
}

// dial connects, claims the slot and joins. It stops early if a connection from the peer takes the slot.
func (c *Connector) dial(ctx context.Context, s *slot, candidates []Candidate) error {
	dialing, cancel := mergeCancel(ctx, s.taken)
	defer cancel()
	secret, err := c.config.Secret(dialing, s.id.Peer.Job)
	if err != nil {
		return err
	}
	for attempt := 0; ; attempt++ {
		conn, at, err := c.race(dialing, s.id, secret, candidates)
		if err != nil {
			return err
		}
		err = c.claim(dialing, conn, s)
		if err == nil {
			return at.failed(c.join(ctx, conn, s, true))
		}
		conn.Close()
		if !isCutOff(err) || attempt == redials {
			return at.failed(err)
		}
	}
}

// claim returns nil if conn has won the slot, and must join.
func (c *Connector) claim(ctx context.Context, conn net.Conn, s *slot) error {
	if s.await(ctx, (*slotState).claim) != proceed {
		return context.Canceled
	}
	err := c.config.sendClaim(ctx, conn)
	if err == nil && s.await(ctx, (*slotState).granted) != proceed {
		err = context.Canceled
	}
	if err != nil {
		s.update((*slotState).withdraw)
	}
	return err
}

func (c *Config) sendClaim(ctx context.Context, conn net.Conn) error {
	w := c.watch(ctx, conn, 0)
	defer w.stop()
	return withContext(w.ctx, conn, func() error {
		if err := send(conn, yes); err != nil {
			return err
		}
		switch answer, err := receive[byte](conn); {
		case err != nil || answer == yes:
			return err
		case answer == exhausted:
			return errExhausted
		}
		return errUsed
	})
}

// withContext runs exchange, and interrupts its reads and writes when ctx ends.
func withContext(ctx context.Context, conn net.Conn, exchange func() error) error {
	defer interruptOn(ctx, conn, 0)()
	err := exchange()
	if err != nil && ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}

func (at Candidate) failed(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", at.Address, err)
}
