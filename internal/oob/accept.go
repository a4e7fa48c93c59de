package oob

import (
	"context"
	"errors"
	"net"
	"time"

	"github.com/volley/volley/internal/core"
	"github.com/volley/volley/internal/secure"
	"github.com/volley/volley/internal/sys"
)

// acceptPause is the wait after a failure such as running out of descriptors.
const acceptPause = 20 * time.Millisecond

func (c *Connector) accept(listener net.Listener) {
	for {
		conn, err := listener.Accept()
		if sys.OutOfDescriptors(err) {
			conn, err = c.acceptInShortage(listener, err)
		}
		if err != nil {
			if errors.Is(err, net.ErrClosed) || !core.Pause(c.ctx, acceptPause) {
				return
			}
			c.config.Logger.Debug("cannot accept a connection", "service", c.config.Service, "error", err)
			continue
		}
		p := c.pending.admit(c.ctx)
		if p == nil {
			conn.Close()
			return
		}
		c.tasks.Go(func() {
			if err := c.answer(conn, p); err != nil {
				c.config.Logger.Debug("dropped a connection", "service", c.config.Service, "from", conn.RemoteAddr(), "error", err)
			}
		})
	}
}

// answer takes an incoming connection through the handshake to Join, or closes it.
func (c *Connector) answer(socket net.Conn, p *pendingConn) error {
	conn, s, err := c.receiveClaim(socket, p)
	if err != nil {
		socket.Close()
		return err
	}
	if err := checkHeadroom(socket); err != nil {
		c.warnOfShortage(err)
		_ = send(conn, exhausted)
		return errors.Join(err, conn.Close())
	}
	s.update((*slotState).hold)
	// The answer is one byte, so writing it cannot block. If the dialer has left, Join finds that out.
	switch s.await(c.ctx, (*slotState).decideClaim) {
	case proceed:
		_ = send(conn, yes)
		return c.join(c.ctx, conn, s, false)
	case yield:
		_ = send(conn, no)
	}
	return conn.Close()
}

func (c *Connector) receiveClaim(socket net.Conn, p *pendingConn) (conn *Conn, s *slot, err error) {
	defer p.leave()
	err = WithContext(p.ctx, socket, func() error {
		conn, err = c.bind(socket, secure.Server)
		if err != nil {
			return err
		}
		s, err = c.authenticate(conn, func() ([]byte, error) {
			p.stopClock()
			defer p.startClock()
			return c.awaitSecret(p.ctx, conn)
		})
		if err != nil {
			return err
		}
		claim, err := receive[byte](conn)
		if err == nil && claim != yes {
			return errForeign
		}
		return err
	})
	return conn, s, err
}

// laterEvery is how often a dialer hears that this process is running, though its job has yet to form.
const laterEvery = 20 * time.Millisecond

func (c *Connector) awaitSecret(ctx context.Context, conn net.Conn) ([]byte, error) {
	for {
		brief, cancel := context.WithTimeout(ctx, laterEvery)
		secret, err := c.config.Secret(brief, c.config.Self.Job)
		cancel()
		if !errors.Is(err, context.DeadlineExceeded) || ctx.Err() != nil {
			return secret, err
		}
		if err := send(conn, reply{Answer: later}); err != nil {
			return nil, err
		}
	}
}
