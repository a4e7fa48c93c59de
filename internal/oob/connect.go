package oob

import (
	"context"
	"errors"
	"fmt"
	"net"

	"github.com/volley/volley/btl"
)

var errUsed = errors.New("the peer has used this line already")

// Connect returns nil once Join has succeeded for id, whichever side dialled. It tries the candidates in order, without
// waiting long for each. Its error says what happened at each, and wraps [btl.ErrGone] if the peer is at none of them.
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
		err = claim(dialing, conn, at, s)
		if err != nil {
			conn.Close()
			if isCutOff(err) && attempt < redials {
				continue
			}
			return at.failed(err)
		}
		err = c.join(ctx, conn, s, true)
		if err == nil {
			return nil
		}
		// A peer that hung up may have refused the link, or may have died. Dial again to tell which.
		if isCutOff(err) {
			probe, _, probeErr := c.race(dialing, s.id, secret, candidates)
			if probeErr == nil {
				probe.Close()
			} else if errors.Is(probeErr, btl.ErrGone) {
				return probeErr
			}
		}
		return at.failed(err)
	}
}

// claim returns nil if conn has won the slot, and must join.
func claim(ctx context.Context, conn net.Conn, at Candidate, s *slot) error {
	if s.await(ctx, (*slotState).claim) != proceed {
		return context.Canceled
	}
	err := sendClaim(ctx, conn, at)
	if err == nil && s.await(ctx, (*slotState).granted) != proceed {
		err = context.Canceled
	}
	if err != nil {
		s.update((*slotState).withdraw)
	}
	return err
}

func sendClaim(ctx context.Context, conn net.Conn, at Candidate) error {
	ctx, cancel := at.bound(ctx)
	defer cancel()
	return withContext(ctx, conn, func() error {
		if err := send(conn, yes); err != nil {
			return err
		}
		answer, err := receive[byte](conn)
		if err == nil && answer != yes {
			return errUsed
		}
		return err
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

func (at Candidate) bound(ctx context.Context) (context.Context, context.CancelFunc) {
	if at.Timeout == 0 {
		return context.WithCancel(ctx)
	}
	return context.WithTimeoutCause(ctx, at.Timeout, fmt.Errorf("no answer in %v", at.Timeout))
}

func (at Candidate) failed(err error) error { return fmt.Errorf("%s: %w", at.Address, err) }
