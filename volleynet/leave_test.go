package volleynet_test

import (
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
