package oob

import (
	"context"
	"errors"
	"fmt"
	"net"
)

var errUsed = errors.New("the peer has used this line already")

// Connect returns nil once Join has succeeded for id or a later epoch, whichever side dialled. It tries the candidates in order,
// without waiting long for each. Its error says what happened at each. It wraps [btl.ErrGone] if the peer is at none of them,
// and [btl.ErrPassing] if the network may be to blame.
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

	for l := c.lineFor(id); !l.hasJoined(id.Epoch); {
		s := l.slotFrom(id)
		var spent bool
		var err error
		if s.await(ctx, (*slotState).vacant) == proceed {
			spent, err = c.dial(ctx, s, candidates)
		}
		// Even if this end's dial failed, the peer's may be about to succeed.
		if s.await(ctx, (*slotState).vacant) == yield {
			continue
		}
		if spent {
			s.passOver()
		}
		if ctx.Err() == nil || errors.Is(err, context.Cause(ctx)) {
			return err
		}
		return errors.Join(context.Cause(ctx), err)
	}
	return nil
}

// dial connects, claims the slot and joins. It stops early if a connection from the peer takes the slot. spent says that the
// peer may have joined this epoch even if this end has not, so that the next attempt needs a later one.
func (c *Connector) dial(ctx context.Context, s *slot, candidates []Candidate) (spent bool, err error) {
	dialing, cancel := mergeCancel(ctx, s.taken)
	defer cancel()
	secret, err := c.config.Secret(dialing, s.id.Peer.Job)
	if err != nil && !s.line.hasJoined(0) { // a link outlasts the secret while two jobs part
		return false, err
	}
	endTurn := c.awaitTurn(dialing, s, candidates)
	defer endTurn()
	if s.await(dialing, (*slotState).vacant) != proceed { // the peer's dial has come meanwhile
		return false, context.Cause(dialing)
	}
	for attempt := 0; ; attempt++ {
		conn, at, err := c.race(dialing, s, secret, candidates)
		if err != nil {
			return spent, err
		}
		spent = c.mayBreak(conn, s)
		err = c.claim(dialing, conn, s)
		if err == nil {
			endTurn() // a Join may need the descriptor
			return spent, at.failed(c.join(ctx, conn, s, true))
		}
		conn.Close()
		if !isCutOff(err) || attempt == redials {
			return spent, at.failed(err)
		}
	}
}

// mayBreak reports whether conn can fail at one end only, and have a successor.
func (c *Connector) mayBreak(conn *Conn, s *slot) bool {
	return c.config.Resumable && (!StaysOnHost(conn) || s.id.Epoch > 0)
}

// claim returns nil if conn has won the slot, and must join.
func (c *Connector) claim(ctx context.Context, conn *Conn, s *slot) error {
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

func (c *Config) sendClaim(ctx context.Context, conn *Conn) error {
	w := c.watch(ctx, conn.Conn, 0)
	defer w.stop()
	return WithContext(w.ctx, conn, func() error {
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

// WithContext runs exchange, and interrupts its reads and writes when ctx ends.
func WithContext(ctx context.Context, conn net.Conn, exchange func() error) error {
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
