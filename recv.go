package volley

import (
	"context"
	"fmt"

	"github.com/volley/volley/internal/request"
	"github.com/volley/volley/internal/sys"
)

// Recv waits for a message from src with the given tag, and puts it at the start of buf.
func (c *Comm) Recv(ctx context.Context, src, tag int, buf []byte) (Status, error) {
	if !c.receivable(src, tag) {
		return nullOrError(c.check("recv", src, tag, true))
	}
	return c.messages.Recv(ctx, src, tag, buf)
}

// Irecv starts a Recv.
func (c *Comm) Irecv(src, tag int, buf []byte) Request {
	if !c.receivable(src, tag) {
		return nullOrFailed(c.check("recv", src, tag, true))
	}
	return Request(c.messages.Irecv(src, tag, buf))
}

// RecvAppend receives a message of any length onto the end of buf. After an error buf's length is
// as it was. A message for which this process has too little memory left, on its machine or in its cgroup, is
// dropped, with an error that is both [ErrTruncated] and syscall.ENOMEM.
func (c *Comm) RecvAppend(ctx context.Context, src, tag int, buf []byte) ([]byte, Status, error) {
	if room := buf[len(buf):cap(buf)]; len(room) > 0 && c.receivable(src, tag) {
		if status, received := c.messages.TryRecv(src, tag, room); received {
			return buf[:len(buf)+status.Len], status, nil
		}
	}
	m, err := c.claim(ctx, "recv", src, tag)
	if err != nil {
		return buf, Status{}, err
	}
	grown, err := sys.Grow(buf, m.Len)
	if err != nil {
		m.Discard()
		return buf, m.Status, &OpError{Op: "recv", Rank: m.Source, Tag: m.Tag, Err: fmt.Errorf("%w: %w", ErrTruncated, err)}
	}
	grown = grown[:len(buf)+m.Len]
	status, err := request.Handle(m.Irecv(grown[len(buf):])).Block(ctx)
	if err != nil {
		return buf, status, err
	}
	return grown, status, nil
}

// Probe waits until a Recv with the same arguments would find a message, and leaves it there.
func (c *Comm) Probe(ctx context.Context, src, tag int) (Status, error) {
	if !c.receivable(src, tag) {
		return nullOrError(c.check("probe", src, tag, true))
	}
	return c.messages.Probe(ctx, src, tag)
}

// Iprobe is Probe without the wait.
func (c *Comm) Iprobe(src, tag int) (st Status, found bool, err error) {
	if !c.receivable(src, tag) {
		st, err = nullOrError(c.check("probe", src, tag, true))
		return st, err == nil, err
	}
	return c.messages.Iprobe(src, tag)
}

// Mprobe claims a message, so that no other goroutine can receive it.
func (c *Comm) Mprobe(ctx context.Context, src, tag int) (Message, error) {
	return c.claim(ctx, "probe", src, tag)
}

func (c *Comm) claim(ctx context.Context, op string, src, tag int) (Message, error) {
	if !c.receivable(src, tag) {
		if err := c.check(op, src, tag, true); err != nil {
			return Message{}, err
		}
		return Message{nullStatus, nullRequest}, nil
	}
	status, claim, err := c.messages.Mprobe(ctx, src, tag)
	return Message{status, Request(claim)}, err
}

// A Message is taken once, by Irecv or Discard.
type Message struct {
	Status
	claim Request
}

// Irecv starts to receive the message.
func (m Message) Irecv(buf []byte) Request { return Request(request.Handle(m.claim).Take(buf, false)) }

// Discard drops the message. Its send completes as if it had been received.
func (m Message) Discard() { request.Handle(m.claim).Take(nil, true) }

// nullOrError is the result of an operation whose rank is ProcNull, unless it has an error.
func nullOrError(err error) (Status, error) {
	if err != nil {
		return Status{}, err
	}
	return nullStatus, nil
}
