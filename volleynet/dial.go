package volleynet

import (
	"context"
	"errors"

	"github.com/volley/volley"
	"github.com/volley/volley/internal/core"
)

func (e *endpoint) dial(ctx context.Context, rank int) (*conn, error) {
	size := e.comm.Size()
	if e.comm.IsInter() {
		size = e.comm.RemoteGroup().Size()
	}
	if rank < 0 || rank >= size {
		return nil, core.Invalidf("rank %d is not from 0 to %d", rank, size-1)
	} else if err := ctx.Err(); err != nil {
		return nil, err
	}

	dialing, answer := context.WithCancelCause(ctx)
	defer answer(nil)
	p, err := e.peer(rank)
	if err != nil {
		return nil, err
	}
	c := newConn(p)
	c.dialed, c.answer = true, answer
	if err := p.add(c); err != nil {
		return nil, err
	}
	// A synchronous send can be cancelled for as long as the rank has not called Listen.
	dialSend := e.comm.Issend(rank, dialTag, frame{kind: kindDial, from: c.port}.encode())
	after(dialSend, func(_ volley.Status, err error) {
		if errors.Is(err, volley.ErrCanceled) || outOfReach(err) { // otherwise an answer will come, or the peer will fail
			p.remove(c)
			c.answered(0, err)
		}
	})
	_, err = e.comm.Probe(dialing, rank, unusedTag) // drives progress until the answer has been handled
	if outOfReach(err) {
		answer(err)
	} else if err != nil && dialing.Err() == nil {
		p.failAfterFrames(err) // the peer is gone, but its answer may have come first
		<-dialing.Done()
	}

	c.mu.Lock()
	accepted := c.remote != 0
	c.answer = nil
	c.mu.Unlock()
	if accepted {
		return c, nil
	}
	dialSend.Cancel()
	switch {
	case ctx.Err() != nil:
		return nil, ctx.Err()
	case dialing.Err() != nil:
		return nil, context.Cause(dialing)
	}
	return nil, errProtocol
}

// answered ends a dial, with the remote port, or with 0 and an error. It reports whether Dial was still waiting.
func (c *conn) answered(remote port, cause error) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if remote != 0 {
		c.remote = remote
	}
	if c.answer != nil {
		c.answer(cause)
	}
	return c.answer != nil
}
