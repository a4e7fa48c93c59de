package volleynet_test

import (
	"errors"
	"io"
	"net"
	"os"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/volley/volley"
	"github.com/volley/volley/internal/testing/testenv"
	"github.com/volley/volley/volleynet"
)

func TestNoCallOutlivesItsPeerOrItsComm(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		strike      func(*network) error
		want        error
		endsAccepts bool
	}{
		"peer killed":  {func(n *network) error { n.Kill(1); return nil }, volley.ErrProcFailed, false},
		"peer closed":  {func(n *network) error { return n.Process(1).Close() }, volley.ErrPeerClosed, false},
		"peer freed":   {func(n *network) error { return n.comms[1].Free() }, syscall.ECONNRESET, false},
		"peer revoked": {func(n *network) error { n.comms[1].Revoke(); return nil }, volley.ErrRevoked, true},
		"freed":        {func(n *network) error { return n.comms[0].Free() }, volley.ErrClosed, true},
		"closed":       {func(n *network) error { return n.Process(0).Close() }, volley.ErrClosed, true},
	} {
		t.Run(name, func(t *testing.T) {
			onEach(t, 3, func(t *testing.T, n *network) {
				client, server := n.connect(1)
				calls := []<-chan error{
					start(func() error { return read(server) }),
					start(func() error { return flood(server) }),
					start(func() error { return n.dial(n.ctx, 0, 1) }),
				}
				require.NoError(t, read(client))
				require.NoError(t, test.strike(n))
				for i, call := range calls {
					err := <-call
					assert.ErrorIs(t, err, test.want, "call %d", i)
					assert.NotErrorIs(t, err, io.EOF)
					assert.ErrorAs(t, err, new(*net.OpError))
				}
				assert.ErrorIs(t, n.dial(n.ctx, 0, 1), test.want)
				assert.NoError(t, server.Close())

				if test.endsAccepts {
					assert.ErrorIs(t, accept(n.listener), test.want)
					_, err := volleynet.Listen(n.comms[0])
					assert.ErrorIs(t, err, test.want)
					return
				}
				client, server = n.connect(2)
				converse(t, client, server, 100)
			})
		})
	}
}

func TestADialToARankThatLeftWithoutListening(t *testing.T) {
	onEach(t, 3, func(t *testing.T, n *network) {
		require.NoError(t, n.comms[1].Free())
		assert.ErrorIs(t, n.dial(n.ctx, 0, 1), syscall.ECONNRESET)
		n.Kill(2)
		assert.ErrorIs(t, n.dial(n.ctx, 0, 2), volley.ErrProcFailed)
	})
}

func TestWhatArrivedIsReadBeforeTheFailure(t *testing.T) {
	onEachConnection(t, func(t *testing.T, n *network, client, server duplex) {
		want := noise(50 << 10)
		require.NoError(t, write(client, want))
		require.NoError(t, n.Process(1).Close())
		got, err := io.ReadAll(server)
		assert.ErrorIs(t, err, volley.ErrPeerClosed, "only a Close of the connection says that the stream is whole")
		assert.Equal(t, want, got)

		client, server = n.connect(0) // the listener outlasts every other rank
		converse(t, client, server, 100)
	})
}

func TestDisconnectEndsOpenConnections(t *testing.T) {
	onEachConnection(t, func(t *testing.T, n *network, client, server duplex) {
		flooding := start(func() error { return flood(client) })
		require.NoError(t, read(server))
		first := start(func() error { return n.comms[0].Disconnect(n.ctx) })
		assert.ErrorIs(t, <-flooding, syscall.ECONNRESET)
		assert.NoError(t, n.comms[1].Disconnect(n.ctx))
		assert.NoError(t, <-first)
	})
}

func TestAnIntercommunicator(t *testing.T) {
	t.Parallel()
	n := newNetwork(t, 2)
	err := errors.Join(testenv.Together(2, func(rank int) (err error) {
		n.comms[rank], err = n.Process(rank).Self().CreateInter(n.ctx, 0, n.Process(rank).World(), 1-rank, 0)
		return err
	})...)
	require.NoError(t, err)
	n.listener, err = volleynet.Listen(n.comms[0])
	require.NoError(t, err)
	client, server := n.connect(1)
	converse(t, client, server, 1<<20)
	require.NoError(t, n.Process(1).Close())
	assert.ErrorIs(t, accept(n.listener), volley.ErrPeerClosed, "nobody is left who could dial")
}

func TestACommThatIsNotItsOwn(t *testing.T) {
	t.Parallel()
	const controlTag, firstDataTag = 1, 4
	for name, stray := range map[string]struct {
		tag     int
		message []byte
	}{
		"short frame":  {controlTag, []byte("hi")},
		"long frame":   {controlTag, make([]byte, 100)},
		"unknown port": {controlTag, []byte{4, 9, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0}},
		"late answer":  {controlTag, []byte{3, 1, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0}},
		"long chunk":   {firstDataTag, make([]byte, 20<<10)},
	} {
		t.Run(name, func(t *testing.T) {
			n := newNetwork(t, 2)
			client, server := n.connect(1)
			sending := n.comms[1].Isend(0, stray.tag, stray.message)
			assert.ErrorContains(t, read(server), "give it a Comm of its own")
			_, err := sending.Wait(n.ctx)
			require.NoError(t, err)
			require.NoError(t, server.Close())
			assert.Error(t, read(client))
		})
	}
}

// exit closes rank 1, and returns once rank 0 knows.
func (n *network) exit() {
	assert.NoError(n.t, n.Process(1).Close())
	_, err := n.Process(0).World().Probe(n.ctx, 1, 0)
	assert.ErrorIs(n.t, err, volley.ErrPeerClosed)
}

func TestADialThatWasAcceptedOutlivesTheListener(t *testing.T) {
	t.Parallel()
	for _, s := range transports() {
		t.Run(s.name, func(t *testing.T) {
			n := newNetwork(t, 2, s.options...)
			var client net.Conn
			dialed := start(func() (err error) {
				client, err = volleynet.Dial(n.ctx, n.comms[0], 1)
				return err
			})
			require.Eventually(t, func() bool { return volleynet.Ports(n.comms[0]) == 1 }, testenv.Patience, time.Millisecond)
			resume := volleynet.Stall(n.comms[0], 1)
			l, err := volleynet.Listen(n.comms[1])
			require.NoError(t, err)
			server, err := l.Accept()
			require.NoError(t, err)
			require.NoError(t, write(server, []byte("hello")))
			require.NoError(t, server.Close())
			n.exit()
			time.Sleep(10 * time.Millisecond)
			resume()

			require.NoError(t, <-dialed)
			assert.Equal(t, "hello", string(readAll(t, client)))
		})
	}
}

func TestAChunkThatOutlastedItsDeadline(t *testing.T) {
	t.Parallel()
	want := noise(10 << 10)
	// strand leaves want counted as written, but still at the client.
	strand := func(t *testing.T) (n *network, client, server net.Conn, resume func()) {
		n = newNetwork(t, 2, scant.options...)
		client, server = n.connect(1)
		resume = volleynet.Stall(n.comms[0], 1)
		for written := 0; written == 0; {
			require.NoError(t, client.SetWriteDeadline(time.Now().Add(10*time.Millisecond)))
			var err error
			written, err = client.Write(want)
			require.ErrorIs(t, err, os.ErrDeadlineExceeded)
		}
		return n, client, server, resume
	}

	t.Run("is waited for by Close", func(t *testing.T) {
		n, client, server, resume := strand(t)
		began := time.Now()
		time.AfterFunc(50*time.Millisecond, resume)
		require.NoError(t, client.Close())
		gaveUp := time.Since(began) >= volleynet.Linger
		n.exit()
		if got, err := io.ReadAll(server); err == nil || !gaveUp {
			require.NoError(t, err)
			assert.Equal(t, want, got)
		}
	})
	t.Run("is missed by the reader", func(t *testing.T) {
		n, client, server, resume := strand(t)
		require.NoError(t, client.Close())
		n.exit()
		resume()
		_, err := io.ReadAll(server)
		assert.ErrorIs(t, err, syscall.ECONNRESET)
	})
}

func TestAClientThatRedialsDoesNotHoldUpDisconnect(t *testing.T) {
	onEachConnection(t, func(t *testing.T, n *network, client, _ duplex) {
		first := start(func() error { return n.comms[1].Disconnect(n.ctx) })
		require.ErrorIs(t, read(client), volley.ErrClosed)
		assert.ErrorIs(t, n.dial(n.ctx, 1, 0), volley.ErrClosed)
		_, err := volleynet.Listen(n.comms[1])
		assert.ErrorIs(t, err, volley.ErrClosed)
		assert.NoError(t, n.comms[0].Disconnect(n.ctx))
		assert.NoError(t, <-first)
	})
}

// Each end withdraws its messages while the other is dropping them.
func TestBothEndsDisconnectAtOnce(t *testing.T) {
	onEach(t, 2, func(t *testing.T, n *network) {
		for range 20 {
			n.connect(1)
			first := start(func() error { return n.comms[1].Disconnect(n.ctx) })
			require.NoError(t, n.comms[0].Disconnect(n.ctx))
			require.NoError(t, <-first)
			n.listen()
		}
	})
}
