package pml

import (
	"context"

	"github.com/volley/volley/internal/core"
	"github.com/volley/volley/internal/request"
)

// Observe wraps a layer from Open that has no communicator yet, so that observer hears of the sends and
// receives in the contexts that isUsers picks.
func Observe(layer Layer, observer *request.Observer, isUsers func(context uint64) bool) Layer {
	return &observedLayer{layer, observer, isUsers}
}

type observedLayer struct {
	Layer
	observer *request.Observer
	isUsers  func(context uint64) bool
}

func (l *observedLayer) NewComm(context uint64, group core.Group, rank int) Comm {
	c := l.Layer.NewComm(context, group, rank)
	if !l.isUsers(context) {
		return c
	}
	c.OnUnexpected(l.observer.Unexpected)
	return &observedComm{c, l.observer}
}

// An observedComm makes a request of every operation, so that there is something to follow.
type observedComm struct {
	Comm
	observer *request.Observer
}

func (c *observedComm) Send(ctx context.Context, dst, tag int, buf []byte, sync bool) error {
	_, err := c.Isend(dst, tag, buf, sync).Block(ctx)
	return err
}

func (c *observedComm) Isend(dst, tag int, buf []byte, sync bool) request.Handle {
	posted := c.observer.Post(true, core.Status{Source: dst, Tag: tag, Len: len(buf)})
	return c.observer.Follow(posted, c.Comm.Isend(dst, tag, buf, sync))
}

// TrySend has no events unless it sends, since otherwise it has no effect.
func (c *observedComm) TrySend(dst, tag int, buf []byte) (sent bool, err error) {
	if sent, err = c.Comm.TrySend(dst, tag, buf); sent {
		c.observer.Follow(c.observer.Post(true, core.Status{Source: dst, Tag: tag, Len: len(buf)}), request.Handle{})
	}
	return sent, err
}

func (c *observedComm) Recv(ctx context.Context, source, tag int, buf []byte) (core.Status, error) {
	return c.Irecv(source, tag, buf).Block(ctx)
}

func (*observedComm) TryRecv(int, int, []byte) (core.Status, bool) { return core.Status{}, false }

func (c *observedComm) Irecv(source, tag int, buf []byte) request.Handle {
	posted := c.observer.Post(false, core.Status{Source: source, Tag: tag, Len: len(buf)})
	return c.observer.Follow(posted, c.Comm.Irecv(source, tag, buf))
}

func (c *observedComm) Mprobe(ctx context.Context, source, tag int) (core.Status, request.Handle, error) {
	status, claim, err := c.Comm.Mprobe(ctx, source, tag)
	c.observer.FollowClaim(claim)
	return status, claim, err
}
