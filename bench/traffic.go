package bench

import (
	"context"

	"github.com/volley/volley"
)

// largeSize is the size above which a message gets fewer iterations.
const largeSize = 8 << 10

// A traffic is what a pair of ranks does in one iteration. The leader times it.
type traffic struct {
	lead, follow func(l *lane, ctx context.Context, tag int) error
	windowed     bool // a window of messages goes each way, not one, and the figure is a bandwidth
	duplex       bool // the follower sends data too
	reach        reach
	small, large rounds
}

var (
	pingPong = traffic{
		lead: (*lane).ping, follow: (*lane).pong, duplex: true,
		small: rounds{100, 10000}, large: rounds{10, 1000},
	}
	oneWay = traffic{
		lead: (*lane).pour, follow: (*lane).drain, windowed: true,
		small: rounds{10, 100}, large: rounds{2, 20},
	}
	bothWays = traffic{
		lead: (*lane).swap, follow: (*lane).swap, windowed: true, duplex: true,
		small: oneWay.small, large: oneWay.large,
	}
)

func (l *lane) ping(ctx context.Context, tag int) error {
	if err := l.comm.Send(ctx, l.peer, tag, l.send[0]); err != nil {
		return err
	}
	_, err := l.comm.Recv(ctx, l.peer, tag, l.recv[0])
	return err
}

func (l *lane) pong(ctx context.Context, tag int) error {
	if _, err := l.comm.Recv(ctx, l.peer, tag, l.recv[0]); err != nil {
		return err
	}
	return l.comm.Send(ctx, l.peer, tag, l.send[0])
}

// swap starts all of the lane's receives, then all of its sends, and waits for them.
func (l *lane) swap(ctx context.Context, tag int) error {
	for i, buf := range l.recv {
		l.requests[i] = l.comm.Irecv(l.peer, tag, buf)
	}
	for i, buf := range l.send {
		l.requests[len(l.recv)+i] = l.comm.Isend(l.peer, tag, buf)
	}
	return volley.WaitAll(ctx, l.requests)
}

// pour sends a window, and waits until the peer says that it has it all.
func (l *lane) pour(ctx context.Context, tag int) error {
	if err := l.swap(ctx, tag); err != nil {
		return err
	}
	_, err := l.comm.Recv(ctx, l.peer, tag, nil)
	return err
}

func (l *lane) drain(ctx context.Context, tag int) error {
	if err := l.swap(ctx, tag); err != nil {
		return err
	}
	return l.comm.Send(ctx, l.peer, tag, nil)
}

// meet returns once the peer has called it too.
func (l *lane) meet(ctx context.Context, tag int) error {
	_, err := l.comm.Sendrecv(ctx, l.peer, tag, nil, l.peer, tag, nil)
	return err
}
