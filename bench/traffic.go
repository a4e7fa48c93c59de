package bench

import (
	"context"

	"github.com/volley/volley"
)

// largeSize is the size above which a message gets fewer iterations.
const largeSize = 8 << 10

// A step is one rank's part of an iteration.
type step = func(w *worker, ctx context.Context, tag int) error

// A traffic is what a pair of ranks does in one iteration. The leader times it.
type traffic struct {
	lead, follow step
	windowed     bool // an iteration sends a window of messages, and the figure is a bandwidth
	duplex       bool // the follower sends data too
	accessKind   accessKind
	small, large rounds
}

var (
	pingPong = traffic{
		lead: (*worker).ping, follow: (*worker).pong, duplex: true,
		small: rounds{100, 10000}, large: rounds{10, 1000},
	}
	oneWay = traffic{
		lead: (*worker).sendWindow, follow: (*worker).recvWindow, windowed: true,
		small: rounds{10, 100}, large: rounds{2, 20},
	}
	bothWays = traffic{
		lead: (*worker).exchange, follow: (*worker).exchange, windowed: true, duplex: true,
		small: oneWay.small, large: oneWay.large,
	}
)

func (w *worker) ping(ctx context.Context, tag int) error {
	if err := w.comm.Send(ctx, w.peer, tag, w.send[0]); err != nil {
		return err
	}
	_, err := w.comm.Recv(ctx, w.peer, tag, w.recv[0])
	return err
}

func (w *worker) pong(ctx context.Context, tag int) error {
	if _, err := w.comm.Recv(ctx, w.peer, tag, w.recv[0]); err != nil {
		return err
	}
	return w.comm.Send(ctx, w.peer, tag, w.send[0])
}

// exchange starts all of the worker's receives, then all of its sends, and waits for them.
func (w *worker) exchange(ctx context.Context, tag int) error {
	for i, buf := range w.recv {
		w.requests[i] = w.comm.Irecv(w.peer, tag, buf)
	}
	for i, buf := range w.send {
		w.requests[len(w.recv)+i] = w.comm.Isend(w.peer, tag, buf)
	}
	return volley.WaitAll(ctx, w.requests)
}

// sendWindow sends a window of messages, and waits for the peer's acknowledgement.
func (w *worker) sendWindow(ctx context.Context, tag int) error {
	if err := w.exchange(ctx, tag); err != nil {
		return err
	}
	_, err := w.comm.Recv(ctx, w.peer, tag, nil)
	return err
}

func (w *worker) recvWindow(ctx context.Context, tag int) error {
	if err := w.exchange(ctx, tag); err != nil {
		return err
	}
	return w.comm.Send(ctx, w.peer, tag, nil)
}

// barrier returns once the peer has called it too.
func (w *worker) barrier(ctx context.Context, tag int) error {
	_, err := w.comm.Sendrecv(ctx, w.peer, tag, nil, w.peer, tag, nil)
	return err
}
