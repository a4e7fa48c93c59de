package oob

import (
	"context"
	"errors"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/volley/volley/btl"
	"github.com/volley/volley/internal/testing/testenv"
)

func resumable(c *Connector) { c.config.Resumable = true }

func (s *testPeer) resume(ctx context.Context, peer *testPeer, epoch uint32) error {
	return s.Connect(ctx, ConnID{Peer: peer.config.Self, Epoch: epoch}, []Candidate{peer.at})
}

func TestEachEpochHasOneConnection(t *testing.T) {
	ctx := testenv.Watchdog(t)
	a, b := newPeer(t, 0, resumable), newPeer(t, 1, resumable)
	const epochs = 30
	for epoch := range uint32(epochs) {
		var both sync.WaitGroup
		both.Go(func() { assert.NoError(t, a.resume(ctx, b, epoch)) })
		both.Go(func() { assert.NoError(t, b.resume(ctx, a, epoch)) })
		both.Wait()
	}
	require.NoError(t, a.resume(ctx, b, 3), "it has a successor already")
	require.Len(t, a.joined(), epochs)
	require.Len(t, b.joined(), epochs)
	for epoch, conn := range a.joined() {
		require.Equal(t, conn.LocalAddr().String(), b.joined()[epoch].RemoteAddr().String())
		require.Equal(t, epoch > 0, conn.Resumed)
	}
}

func TestOnlyTheSameProcessCanResume(t *testing.T) {
	ctx := testenv.Watchdog(t)
	a, b, impostor := newPeer(t, 0, resumable), newPeer(t, 1, resumable), newPeer(t, 1, resumable)
	require.NoError(t, a.dial(ctx, b))
	require.ErrorIs(t, impostor.resume(ctx, a, 1), errOtherName, "though it has the name and the secret")
	require.ErrorIs(t, a.resume(ctx, impostor, 1), errOtherName)
	require.Empty(t, impostor.joined())
	require.NoError(t, b.resume(ctx, a, 1))

	a.Forget(name(1))
	require.NoError(t, impostor.dial(ctx, a), "a later meeting starts afresh")
}

func TestALineOutlastsThePeersSecret(t *testing.T) {
	ctx := testenv.Watchdog(t)
	a, b := newPeer(t, 0, resumable), newPeer(t, 1, resumable)
	require.NoError(t, a.dial(ctx, b))
	require.NoError(t, b.dial(ctx, a))
	a.config.Secret = func(context.Context, uint64) ([]byte, error) { return nil, errors.New("forgotten") }
	require.NoError(t, a.resume(ctx, b, 1))
	b.Forget(name(0))
	require.ErrorIs(t, a.resume(ctx, b, 2), btl.ErrGone)
}

func TestAnEpochThatOnlyOneEndJoinedIsPassedOver(t *testing.T) {
	ctx := testenv.Watchdog(t)
	errCut := errors.New("cut")
	a := newPeer(t, 0, resumable, func(c *Connector) {
		join := c.config.Join
		c.config.Join = func(ctx context.Context, conn *Conn, id ConnID, dialed bool) error {
			err := join(ctx, conn, id, dialed)
			if id.Epoch == 1 {
				return errCut
			}
			return err
		}
	})
	b := newPeer(t, 1, resumable)
	require.NoError(t, a.dial(ctx, b))
	require.ErrorIs(t, a.resume(ctx, b, 1), errCut)
	require.NoError(t, a.resume(ctx, b, 1))
	require.NoError(t, b.resume(ctx, a, 2))
	require.Len(t, b.joined(), 3)
}

func TestALaterEpochEndsAJoinThatHangs(t *testing.T) {
	ctx := testenv.Watchdog(t)
	hanging := make(chan struct{})
	a := newPeer(t, 0, resumable, func(c *Connector) {
		join := c.config.Join
		c.config.Join = func(ctx context.Context, conn *Conn, id ConnID, dialed bool) error {
			if id.Epoch > 0 {
				return join(ctx, conn, id, dialed)
			}
			defer conn.Close()
			assert.NoError(t, exchange(conn, dialed))
			close(hanging)
			_, err := receive[byte](conn)
			assert.False(t, OwesGoodbye(context.Cause(ctx)))
			return err
		}
	})
	b, first := newPeer(t, 1, resumable), make(chan error)
	go func() { first <- a.dial(ctx, b) }()
	<-hanging
	require.NoError(t, b.dial(ctx, a))
	require.NoError(t, b.resume(ctx, a, 1))
	require.NoError(t, <-first)
}

func TestOnlyAProvenAddressIsEvidence(t *testing.T) {
	ctx := testenv.Watchdog(t)
	a, absent := newPeer(t, 0, resumable), refusing(t)
	require.NotErrorIs(t, a.Connect(ctx, ConnID{Peer: name(1)}, []Candidate{absent}), ErrEnded)
	_, silent := listen(t)
	absent.Proven = true
	require.ErrorIs(t, a.Connect(ctx, ConnID{Peer: name(1)}, []Candidate{silent, absent}), ErrEnded, "without waiting for the other")
	assert.True(t, a.Probe(silent, nil))
	assert.False(t, a.Probe(absent, nil))

	b, stranger := newPeer(t, 2), newPeer(t, 2)
	require.NoError(t, a.dial(ctx, b))
	assert.True(t, a.Probe(b.at, &a.joined()[0].TLS.Peer))
	assert.False(t, a.Probe(stranger.at, &a.joined()[0].TLS.Peer))
}

func TestADialerThatIsBehindCatchesUpAtOnce(t *testing.T) {
	a, b := newPeer(t, 0, resumable), newPeer(t, 1, resumable)
	ahead := ConnID{Peer: name(0), Epoch: 1000}
	b.lineFor(ahead).slotFrom(ahead)
	require.NoError(t, a.dial(testenv.Watchdog(t), b))
}

func TestAJoinThatFailsAtTheListenerAloneHoldsUpNobody(t *testing.T) {
	ctx := testenv.Watchdog(t)
	cut := make(chan struct{})
	a := newPeer(t, 0, resumable)
	b := newPeer(t, 1, resumable, func(c *Connector) {
		join := c.config.Join
		c.config.Join = func(ctx context.Context, conn *Conn, id ConnID, dialed bool) error {
			if id.Epoch != 1 {
				return join(ctx, conn, id, dialed)
			}
			t.Cleanup(func() { conn.Close() }) // so the dialer hears nothing
			close(cut)
			return errors.New("reset")
		}
	})
	require.NoError(t, a.dial(ctx, b))
	waiting := make(chan error)
	go func() { waiting <- a.resume(ctx, b, 1) }()
	<-cut
	require.NoError(t, b.resume(ctx, a, 1))
	require.NoError(t, <-waiting)
}

func TestAnAddressThatFailedIsTriedAgainWhileAnotherIsSilent(t *testing.T) {
	a, b := newPeer(t, 0, func(c *Connector) { c.config.Timeout = time.Hour }), newPeer(t, 1)
	listener, flaky := listen(t)
	b.Serve(&flakyListener{listener, 3 * (redials + 1)})
	_, silent := listen(t)
	require.NoError(t, a.Connect(testenv.Watchdog(t), ConnID{Peer: name(1)}, []Candidate{flaky, silent}))
}
