package volleynet_test

import (
	"io"
	"math/rand/v2"
	"net"
	"os"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/net/nettest"

	"github.com/volley/volley/volleynet"
)

func TestConformance(t *testing.T) {
	conform := func(t *testing.T, n *network, from int) {
		nettest.TestConn(t, func() (c1, c2 net.Conn, stop func(), err error) {
			c1, c2 = n.connect(from)
			return c1, c2, func() { c1.Close(); c2.Close() }, nil
		})
	}
	onEach(t, 2, func(t *testing.T, n *network) { conform(t, n, 1) })
	t.Run("self", func(t *testing.T) { conform(t, newNetwork(t, 1), 0) })
}

func TestAStreamSurvivesAnySizesAndDeadlines(t *testing.T) {
	onEachConnection(t, func(t *testing.T, _ *network, client, server duplex) {
		// move passes over b in pieces of any size, with deadlines that often pass.
		move := func(seed uint64, b []byte, setDeadline func(time.Time) error, call func([]byte) (int, error)) error {
			for random := rand.New(rand.NewPCG(seed, 0)); len(b) > 0; {
				assert.NoError(t, setDeadline(time.Now().Add(time.Duration(random.IntN(300))*time.Microsecond)))
				moved, err := call(b[:min(len(b), 1+random.IntN(1<<random.IntN(19)))])
				b = b[moved:]
				if err != nil && !os.IsTimeout(err) {
					return err
				}
			}
			return nil
		}
		want, got := noise(2<<20), make([]byte, 2<<20)
		written := start(func() error { return move(1, want, client.SetWriteDeadline, client.Write) })
		require.NoError(t, move(2, got, server.SetReadDeadline, server.Read))
		require.NoError(t, <-written)
		assert.Equal(t, want, got)
	})
}

func TestAWriterIsHeldBackUntilItsReaderReads(t *testing.T) {
	onEachConnection(t, func(t *testing.T, _ *network, client, server duplex) {
		want := noise(1 << 20)
		require.NoError(t, client.SetWriteDeadline(time.Now().Add(100*time.Millisecond)))
		written, err := client.Write(want)
		require.ErrorIs(t, err, os.ErrDeadlineExceeded)
		assert.LessOrEqual(t, written, 256<<10)

		require.NoError(t, client.SetWriteDeadline(time.Time{}))
		rest := start(func() error {
			defer client.Close()
			return write(client, want[written:])
		})
		assert.Equal(t, want, readAll(t, server))
		require.NoError(t, <-rest)
	})
}

func TestStalledReadersStallNobodyElse(t *testing.T) {
	const stalled, size = 30, 200 << 10 // more in all than the default eager_budget
	onEach(t, 2, func(t *testing.T, n *network) {
		want := noise(size)
		var servers []net.Conn
		for range stalled {
			client, server := n.connect(1)
			require.NoError(t, write(client, want), "each connection has a window of its own")
			servers = append(servers, server)
		}
		client, server := n.connect(1)
		converse(t, client, server, 1<<20)
		for _, server := range servers {
			got := make([]byte, size)
			require.NoError(t, readFull(server, got))
			require.Equal(t, want, got)
		}
	})
}

func TestCloseWriteLeavesTheOtherDirection(t *testing.T) {
	onEachConnection(t, func(t *testing.T, _ *network, client, server duplex) {
		require.NoError(t, write(client, []byte("question")))
		require.NoError(t, client.CloseWrite())
		assert.ErrorIs(t, write(client, []byte("more")), syscall.EPIPE)
		assert.Equal(t, "question", string(readAll(t, server)))

		want := noise(1 << 20)
		written := start(func() error {
			defer server.Close()
			return write(server, want)
		})
		assert.Equal(t, want, readAll(t, client))
		require.NoError(t, <-written)
	})
}

func TestCloseReadDropsWhatComesAndBlocksNoWriter(t *testing.T) {
	onEachConnection(t, func(t *testing.T, _ *network, client, server duplex) {
		blocked := start(func() error { return read(server) })
		require.NoError(t, server.CloseRead())
		assert.Equal(t, io.EOF, <-blocked)
		require.NoError(t, write(client, noise(1<<20)))
		assert.Equal(t, io.EOF, read(server))
		require.NoError(t, write(server, []byte{1}))
		assert.NoError(t, read(client))
	})
}

func TestCloseEndsCallsAtBothEnds(t *testing.T) {
	onEachConnection(t, func(t *testing.T, _ *network, client, server duplex) {
		near, far := start(func() error { return flood(client) }), start(func() error { return flood(server) })
		require.NoError(t, read(client))
		require.NoError(t, client.Close())
		assert.ErrorIs(t, <-near, net.ErrClosed)
		assert.ErrorIs(t, <-far, syscall.EPIPE)
		for _, err := range []error{read(client), client.Close(), client.CloseRead(), client.CloseWrite(), client.SetDeadline(time.Time{})} {
			assert.ErrorIs(t, err, net.ErrClosed)
		}
		readAll(t, server)
	})
}

func TestWhatWasWrittenOutlivesItsWriter(t *testing.T) {
	t.Parallel()
	for name, leave := range map[string]func(*network) error{
		"process": func(n *network) error { return n.Process(1).Close() },
		"comm":    func(n *network) error { return n.comms[1].Free() },
	} {
		t.Run(name, func(t *testing.T) {
			onEachConnection(t, func(t *testing.T, n *network, client, server duplex) {
				want := noise(200 << 10)
				require.NoError(t, write(client, want))
				require.NoError(t, client.Close())
				require.NoError(t, leave(n))
				assert.Equal(t, want, readAll(t, server))
			})
		})
	}
}

func TestManyConnectionsInEveryDirection(t *testing.T) {
	onEach(t, 2, func(t *testing.T, n *network) {
		second, err := volleynet.Listen(n.comms[1])
		require.NoError(t, err)
		var echoes, callers sync.WaitGroup
		for _, l := range []net.Listener{n.listener, second} {
			echoes.Go(func() {
				for c, err := l.Accept(); err == nil; c, err = l.Accept() {
					echoes.Go(func() {
						defer c.Close()
						_, err := io.Copy(c, c)
						assert.NoError(t, err)
					})
				}
			})
		}
		for i := range 100 {
			callers.Go(func() {
				c, err := volleynet.Dial(n.ctx, n.comms[i%2], i/2%2)
				if assert.NoError(t, err) {
					defer c.Close()
					converse(t, c, c, 1+200*i)
				}
			})
		}
		callers.Wait()
		n.listener.Close()
		second.Close()
		echoes.Wait()
	})
}

func TestTheDataPathDoesNotAllocate(t *testing.T) {
	for _, s := range transports() {
		t.Run(s.name, func(t *testing.T) {
			client, server := newNetwork(t, 2, s.options...).connect(1)
			buf := make([]byte, 64)
			// A run is long enough for credit to go round, so that an allocation there counts too.
			roundTrips := func() {
				for range 500 {
					require.NoError(t, server.SetDeadline(time.Now().Add(time.Hour)))
					require.NoError(t, write(client, buf))
					require.NoError(t, readFull(server, buf))
					client, server = server, client
				}
			}
			for range 5 {
				roundTrips()
			}
			assert.Zero(t, testing.AllocsPerRun(10, roundTrips))
		})
	}
}
