package volleynet_test

import (
	"context"
	"io"
	"net"
	"os"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/volley/volley"
	"github.com/volley/volley/internal/testing/testenv"
	"github.com/volley/volley/volleynet"
)

func (n *network) dial(ctx context.Context, from, to int) error {
	_, err := volleynet.Dial(ctx, n.comms[from], to)
	return err
}

func accept(l net.Listener) error {
	_, err := l.Accept()
	return err
}

func TestAddresses(t *testing.T) {
	t.Parallel()
	n := newNetwork(t, 2)
	client, server := n.connect(1)
	assert.Equal(t, "volley", n.listener.Addr().Network())
	assert.Equal(t, "0:0", n.listener.Addr().String())
	assert.Equal(t, "1:1", client.LocalAddr().String())
	assert.Equal(t, n.listener.Addr(), client.RemoteAddr())
	assert.Equal(t, n.listener.Addr(), server.LocalAddr())
	assert.Equal(t, client.LocalAddr(), server.RemoteAddr())
	for _, rank := range []int{-1, 2, volley.AnySource, volley.ProcNull} {
		assert.ErrorIs(t, n.dial(n.ctx, 0, rank), volley.ErrInvalid)
	}
}

func TestDialWaitsForTheFirstListen(t *testing.T) {
	onEach(t, 2, func(t *testing.T, n *network) {
		brief, cancel := context.WithTimeout(n.ctx, 10*time.Millisecond)
		defer cancel()
		err := n.dial(brief, 0, 1)
		require.ErrorIs(t, err, context.DeadlineExceeded)
		assert.True(t, os.IsTimeout(err))

		dialed := start(func() error { return n.dial(n.ctx, 0, 1) })
		time.Sleep(10 * time.Millisecond)
		l, err := volleynet.Listen(n.comms[1])
		require.NoError(t, err)
		assert.NoError(t, <-dialed)
		assert.NoError(t, accept(l))
	})
}

func TestAClosedListenerRefusesAndMakesRoomForAnother(t *testing.T) {
	onEach(t, 2, func(t *testing.T, n *network) {
		_, err := volleynet.Listen(n.comms[0])
		require.ErrorIs(t, err, syscall.EADDRINUSE)
		client, server := n.connect(1)
		unaccepted, err := volleynet.Dial(n.ctx, n.comms[1], 0)
		require.NoError(t, err)

		old := n.listener
		require.NoError(t, old.Close())
		assert.Equal(t, io.EOF, read(unaccepted))
		assert.ErrorIs(t, n.dial(n.ctx, 1, 0), syscall.ECONNREFUSED)
		converse(t, client, server, 100)

		n.listener, err = volleynet.Listen(n.comms[0])
		require.NoError(t, err)
		assert.ErrorIs(t, accept(old), net.ErrClosed)
		assert.ErrorIs(t, old.Close(), net.ErrClosed)
		client, server = n.connect(1)
		converse(t, client, server, 100)

		blocked := start(func() error { return accept(n.listener) })
		require.NoError(t, n.listener.Close())
		assert.ErrorIs(t, <-blocked, net.ErrClosed)
	})
}

func TestDialsWaitWhileTheBacklogIsFull(t *testing.T) {
	t.Parallel()
	n := newNetwork(t, 1)
	for range 1024 {
		require.NoError(t, n.dial(n.ctx, 0, 0))
	}
	brief, cancel := context.WithTimeout(n.ctx, 20*time.Millisecond)
	defer cancel()
	require.ErrorIs(t, n.dial(brief, 0, 0), context.DeadlineExceeded)
	require.NoError(t, accept(n.listener))
	require.NoError(t, accept(n.listener)) // the dial that gave up may yet take a place
	assert.NoError(t, n.dial(n.ctx, 0, 0))
}

func TestClosingGivesEverythingBack(t *testing.T) {
	onEachAlone(t, 2, func(t *testing.T, n *network) {
		churn := func(rounds int) {
			for i := range rounds {
				client, server := n.connect(i % 2)
				require.NoError(t, client.SetDeadline(time.Now().Add(time.Hour)))
				require.NoError(t, write(client, make([]byte, 100<<10)))
				require.NoError(t, read(server))
				require.NoError(t, server.Close())
				if i%4 < 2 { // one end's Close is enough for the tags of both
					require.NoError(t, client.Close())
				} else {
					require.NoError(t, client.SetDeadline(time.Time{}))
				}
				// Rank 1 never listens.
				brief, cancel := context.WithTimeout(n.ctx, time.Duration(i%50)*5*time.Microsecond)
				require.ErrorIs(t, n.dial(brief, 1-i%2, 1), context.DeadlineExceeded)
				cancel()
			}
			require.Eventually(t, func() bool {
				return volleynet.Ports(n.comms[0])+volleynet.Ports(n.comms[1]) == 0
			}, testenv.Patience, time.Millisecond)
		}
		churn(4)
		goroutines, before := goleak.IgnoreCurrent(), testenv.LiveHeap()
		churn(24)
		assert.NoError(t, goleak.Find(goroutines))
		assert.Less(t, testenv.LiveHeap()-before, 1<<20, "the connections carried 2.4 MB that nobody read")
	})
}

func TestADialThatGivesUpLeavesNothingOpen(t *testing.T) {
	onEach(t, 2, func(t *testing.T, n *network) {
		served := start(func() error {
			for {
				c, err := n.listener.Accept()
				if err != nil {
					return err
				}
				assert.Equal(t, io.EOF, read(c))
			}
		})
		for i := range 200 {
			brief, cancel := context.WithTimeout(n.ctx, time.Duration(i)*time.Microsecond)
			if c, err := volleynet.Dial(brief, n.comms[1], 0); err == nil {
				c.Close()
			}
			cancel()
		}
		require.Eventually(t, func() bool {
			return volleynet.Ports(n.comms[0])+volleynet.Ports(n.comms[1]) == 0
		}, testenv.Patience, time.Millisecond)
		require.NoError(t, n.listener.Close())
		assert.ErrorIs(t, <-served, net.ErrClosed)
	})
}
