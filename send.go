package volley

import (
	"cmp"
	"context"
	"errors"

	"github.com/volley/volley/internal/request"
)

// Send returns once buf may be reused, which at any size can mean waiting for the receive.
func (c *Comm) Send(ctx context.Context, dst, tag int, buf []byte) error {
	return c.send(ctx, dst, tag, buf, false)
}

// Ssend is Send, but always waits until the receive has started.
func (c *Comm) Ssend(ctx context.Context, dst, tag int, buf []byte) error {
	return c.send(ctx, dst, tag, buf, true)
}

func (c *Comm) send(ctx context.Context, dst, tag int, buf []byte, sync bool) error {
	if !c.sendable(dst, tag) {
		return c.checkSend(dst, tag)
	}
	// Else a loop of sends that never have to wait would outlive its context.
	if err := ctx.Err(); err != nil {
		return c.sendError(dst, tag, err)
	}
	return c.messages.Send(ctx, dst, tag, buf, sync)
}

func (c *Comm) sendError(dst, tag int, err error) error {
	return &OpError{Op: "send", Rank: dst, Tag: tag, Host: c.process.directory.KnownHost(c.peers.Name(dst)), Err: err}
}

// Sendrecv sends and receives at once, so that two ranks can swap messages of any size. Its halves
// succeed or fail independently, and if both fail the error wraps both. A bad argument stops both.
// Monitoring counts its send as it does an Isend.
func (c *Comm) Sendrecv(ctx context.Context, dst, sendTag int, send []byte, src, recvTag int, recv []byte) (Status, error) {
	if !c.sendable(dst, sendTag) || !c.receivable(src, recvTag) {
		if err := joinErrors(c.checkSend(dst, sendTag), c.check("recv", src, recvTag, true)); err != nil {
			return Status{}, err
		}
	}
	var sending request.Handle
	if err := ctx.Err(); err != nil && dst != ProcNull {
		sending = request.Result(Status{}, c.sendError(dst, sendTag, err))
	} else {
		sending = request.Handle(c.isend(dst, sendTag, send, false))
	}
	status, recvErr := c.Recv(ctx, src, recvTag, recv)
	if sending.WasSent() {
		return status, recvErr
	}
	_, sendErr := sending.Block(ctx)
	return status, joinErrors(sendErr, recvErr)
}

// joinErrors leaves a lone error as it is.
func joinErrors(a, b error) error {
	if a != nil && b != nil {
		return errors.Join(a, b)
	}
	return cmp.Or(a, b)
}

// TrySend takes the whole message now, or has no effect. It says no while it has no room or no
// connection, and starts to make one. A message longer than half of the receiver's eager_budget
// could never be taken, and is [ErrInvalid].
func (c *Comm) TrySend(dst, tag int, buf []byte) (sent bool, err error) {
	if !c.sendable(dst, tag) {
		err := c.checkSend(dst, tag)
		return err == nil, err
	}
	return c.messages.TrySend(dst, tag, buf)
}

// Isend starts a Send. Like the other non-blocking forms, it never waits for a peer or a
// connection, and reports errors, bad arguments included, through the Request.
func (c *Comm) Isend(dst, tag int, buf []byte) Request { return c.isend(dst, tag, buf, false) }

// Issend starts an Ssend.
func (c *Comm) Issend(dst, tag int, buf []byte) Request { return c.isend(dst, tag, buf, true) }

func (c *Comm) isend(dst, tag int, buf []byte, sync bool) Request {
	if !c.sendable(dst, tag) {
		return nullOrFailed(c.checkSend(dst, tag))
	}
	return Request(c.messages.Isend(dst, tag, buf, sync))
}

// Warm connects to ranks now, so that the first message does not pay for it.
func (c *Comm) Warm(ctx context.Context, ranks ...int) error {
	for _, rank := range ranks {
		if !c.has(rank) && rank != ProcNull {
			return c.badRank("connect", rank, AnyTag)
		}
	}
	var connections []request.Handle
	for _, rank := range ranks {
		if rank != ProcNull {
			connections = append(connections, c.messages.Warm(rank))
		}
	}
	var first error
	for _, connection := range connections {
		_, err := connection.Block(ctx)
		first = cmp.Or(first, err)
	}
	return first
}
