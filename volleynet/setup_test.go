package volleynet_test

import (
	"context"
	"errors"
	"io"
	"net"
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/volley/volley"
	"github.com/volley/volley/internal/sys/race"
	"github.com/volley/volley/internal/testing/testenv"
	"github.com/volley/volley/volleynet"
	"github.com/volley/volley/volleytest"
)

type duplex interface {
	net.Conn
	CloseRead() error
	CloseWrite() error
}

// A network is a job whose rank 0 listens.
type network struct {
	*volleytest.Job
	t        testing.TB
	ctx      context.Context
	comms    []*volley.Comm
	listener net.Listener
}

func newNetwork(t testing.TB, ranks int, opts ...volley.Option) *network {
	n := &network{Job: volleytest.New(t, ranks, opts...), t: t, ctx: testenv.Watchdog(t), comms: make([]*volley.Comm, ranks)}
	n.listen()
	return n
}

// listen gives the network fresh Comms.
func (n *network) listen() {
	err := errors.Join(testenv.Together(len(n.comms), func(rank int) (err error) {
		n.comms[rank], err = n.Process(rank).World().Dup(n.ctx)
		return err
	})...)
	require.NoError(n.t, err)
	n.listener, err = volleynet.Listen(n.comms[0])
	require.NoError(n.t, err)
}

// connect dials rank 0.
func (n *network) connect(from int) (client, server duplex) {
	n.t.Helper()
	dialed, err := volleynet.Dial(n.ctx, n.comms[from], 0)
	require.NoError(n.t, err)
	accepted, err := n.listener.Accept()
	require.NoError(n.t, err)
	return dialed.(duplex), accepted.(duplex)
}

type setup struct {
	name    string
	options []volley.Option
}

func transports() []setup {
	all := []setup{{"tcp", []volley.Option{volley.WithParam("btl", "tcp")}}}
	if runtime.GOOS == "linux" {
		all = append(all, setup{"shm", []volley.Option{volley.WithParam("btl", "shm")}})
	}
	return all
}

// scant has so small a budget that most messages wait for their receives.
var scant = setup{"scant", []volley.Option{volley.WithParam("eager_budget", "4KiB")}}

// onEach runs test on a new network of each setup, in parallel with other tests.
func onEach(t *testing.T, ranks int, test func(*testing.T, *network)) {
	t.Parallel()
	onEachAlone(t, ranks, test)
}

// onEachConnection is onEach for a network of two, in which rank 1 has dialled rank 0.
func onEachConnection(t *testing.T, test func(t *testing.T, n *network, client, server duplex)) {
	onEach(t, 2, func(t *testing.T, n *network) {
		client, server := n.connect(1)
		test(t, n, client, server)
	})
}

func onEachAlone(t *testing.T, ranks int, test func(*testing.T, *network)) {
	setups := transports()
	if race.Enabled { // which is slow, and finds the same here whatever the transport
		setups = setups[len(setups)-1:]
	}
	for _, s := range append(setups, scant) {
		t.Run(s.name, func(t *testing.T) { test(t, newNetwork(t, ranks, s.options...)) })
	}
}

func noise(size int) []byte { return testenv.Random(size, size) }

// start runs f meanwhile.
func start(f func() error) <-chan error {
	result := make(chan error, 1)
	go func() { result <- f() }()
	return result
}

func readFull(c net.Conn, buf []byte) error {
	_, err := io.ReadFull(c, buf)
	return err
}

func read(c net.Conn) error { return readFull(c, make([]byte, 1)) }

// readAll returns the rest of a stream, which must end with io.EOF.
func readAll(t *testing.T, c net.Conn) []byte {
	t.Helper()
	rest, err := io.ReadAll(c)
	require.NoError(t, err)
	return rest
}

func write(c net.Conn, b []byte) error {
	_, err := c.Write(b)
	return err
}

// flood writes until that fails.
func flood(c net.Conn) error {
	for chunk := make([]byte, 10_000); ; {
		if err := write(c, chunk); err != nil {
			return err
		}
	}
}

// converse checks that a connection works both ways.
func converse(t testing.TB, a, b net.Conn, size int) {
	t.Helper()
	want, got := noise(size), make([]byte, size)
	for range 2 {
		written := start(func() error { return write(a, want) })
		assert.NoError(t, readFull(b, got))
		assert.NoError(t, <-written)
		assert.Equal(t, want, got)
		a, b = b, a
		clear(got)
	}
}
