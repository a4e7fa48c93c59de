package p2p_test

import (
	"context"
	"errors"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/volley/volley"
	"github.com/volley/volley/btl"
	"github.com/volley/volley/internal/testing/testenv"
	"github.com/volley/volley/volleytest"
)

// withResets returns a mock transport whose connections break once in so many frames.
func withResets(every int64) []volley.Option {
	network := newMockNetwork(0)
	network.resetEvery = every
	return []volley.Option{network.option()}
}

// A resumableLink is all that an outside transport adds in order to be mended.
type resumableLink struct{ *mockLink }

func (l resumableLink) Rail() int { return l.index }

func (l resumableLink) Redial(context.Context) error {
	near, far := l.owner, l.far.owner
	near.mu.Lock()
	defer near.mu.Unlock()
	switch {
	case l.replaced:
		return nil
	case near.transports[far.host.Self] != far:
		return btl.ErrGone
	case near.halfAttached != nil:
		return btl.ErrPassing
	}
	x, y := &mockLink{owner: near, index: l.index}, &mockLink{owner: far, index: l.index}
	x.far, y.far = y, x
	if err := far.attach(near.host.Self, []*mockLink{y}); errors.Is(err, btl.ErrGone) {
		return err
	}
	l.replaced, l.far.replaced = true, true
	return near.attach(far.host.Self, []*mockLink{x})
}

// Send loses the frame at which the connection breaks.
func (l resumableLink) Send(header, payload []byte) bool {
	if !l.over && l.owner.frames.Add(1)%l.owner.resetEvery == 0 {
		l.Abort()
		return true
	}
	return l.mockLink.Send(header, payload)
}

func TestAPeerThatClosesBeforeItHasTheLinkHasNotFailed(t *testing.T) {
	ctx, network, attached := testenv.Watchdog(t), newMockNetwork(0), make(chan struct{})
	network.resetEvery = 1 << 30
	network.halfAttached = func() { close(attached) }
	network.refusal = func(from, _ int) error {
		select {
		case <-attached:
		default:
			if from == 0 {
				return nil
			}
		}
		return btl.ErrPassing
	}
	job := volleytest.New(t, 2, network.option(), volley.WithParam("btl", "mock"), volley.WithParam("failure_timeout", "1h"))
	job.Process(0).World().Irecv(1, 0, nil)
	<-attached
	require.NoError(t, job.Process(0).Close())
	_, err := job.Process(1).World().Recv(ctx, 0, 0, nil)
	require.ErrorIs(t, err, volley.ErrPeerClosed)
}
