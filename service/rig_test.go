package service

import (
	"bytes"
	"context"
	"math/rand/v2"
	"os"
	"runtime"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/volley/volley"
	"github.com/volley/volley/internal/testing/testenv"
	"github.com/volley/volley/service/internal/wire"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var secret = WithSecret([]byte("0123456789abcdef"))

// A rig is a server and a client, each with a Process of its own.
type rig struct {
	*testing.T
	ctx              context.Context
	btl              string
	address          string
	opts             []Option
	serving, calling *volley.Process
	server           *Server
}

func newProcess(t testing.TB, opts ...volley.Option) *volley.Process {
	t.Helper()
	p, err := volley.Init(context.Background(), opts...)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, p.Close()) })
	return p
}

func newPath(t testing.TB) string {
	t.Helper()
	dir, err := os.MkdirTemp("", "") //nolint:usetesting // a test's own is too long for a socket
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, os.RemoveAll(dir)) })
	return pathPrefix + dir + "/s"
}

// transports are those that the tests run on. SERVICE_BTL names another.
func transports() []string {
	if named := os.Getenv("SERVICE_BTL"); named != "" {
		return []string{named}
	}
	if runtime.GOOS != "linux" {
		return []string{"tcp"}
	}
	return []string{"shm", "tcp"}
}

// newRig returns one whose server has the method "echo", and does not listen yet.
func newRig(t *testing.T, btl string, opts ...Option) *rig {
	r := &rig{T: t, ctx: testenv.Watchdog(t), btl: btl, address: newPath(t), opts: opts}
	r.serving, r.calling = newProcess(t, volley.WithParam("btl", btl)), newProcess(t, volley.WithParam("btl", btl))
	r.server = r.newServer()
	return r
}

func onEach(t *testing.T, test func(r *rig), opts ...Option) {
	for _, btl := range transports() {
		t.Run(btl, func(t *testing.T) { test(newRig(t, btl, opts...)) })
	}
}

func onOne(t *testing.T, opts ...Option) *rig { return newRig(t, transports()[0], opts...) }

func echo(_ context.Context, request, reply []byte) ([]byte, error) {
	return append(reply, request...), nil
}

func (r *rig) newServer() *Server {
	s := NewServer(r.serving, r.opts...)
	s.Handle("echo", echo)
	return s
}

func (r *rig) listen(s *Server) {
	r.Helper()
	var err error
	r.address, err = s.Listen(r.address)
	require.NoError(r, err)
}

func (r *rig) dial(opts ...Option) *Client {
	r.Helper()
	c, err := Dial(r.ctx, r.calling, r.address, slices.Concat(r.opts, opts)...)
	require.NoError(r, err)
	return c
}

func (r *rig) connect() *Client {
	r.Helper()
	r.listen(r.server)
	return r.dial()
}

func (r *rig) echoes(c *Client, size int) {
	r.Helper()
	request := pattern(size)
	reply, err := c.Call(r.ctx, "echo", request, nil)
	if assert.NoError(r, err) {
		assert.True(r, bytes.Equal(request, reply), "a reply of %d bytes to a request of %d", len(reply), size)
	}
}

func pattern(size int) []byte {
	b := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{byte(size), byte(size >> 8)}).Read(b)
	return b
}

// start makes a call in a goroutine of its own.
func start(ctx context.Context, c *Client, name string, request []byte) <-chan error {
	result := make(chan error, 1)
	go func() {
		_, err := c.Call(ctx, name, request, nil)
		result <- err
	}()
	return result
}

// A gate is a handler that blocks until it is opened, whatever its context says.
type gate struct {
	entered chan context.Context
	opened  chan struct{}
	open    func()
}

func (r *rig) gate(s *Server, name string) *gate {
	g := &gate{entered: make(chan context.Context, 2*wire.MaxCalls), opened: make(chan struct{})}
	g.open = sync.OnceFunc(func() { close(g.opened) })
	r.Cleanup(g.open)
	s.Handle(name, func(ctx context.Context, request, reply []byte) ([]byte, error) {
		g.entered <- ctx
		<-g.opened
		return append(reply, request...), nil
	})
	return g
}

// until waits for a state that no event announces. It looks with e's lock held.
func (r *rig) until(e *end, holds func() bool) {
	r.Helper()
	e.engine.Lock()
	err := e.links.Until(r.ctx, holds)
	e.engine.Unlock()
	require.NoError(r, err)
}

// freeze keeps a Process from doing anything, as a signal would, until the function that it returns is called.
func (r *rig) freeze(e *end) (thaw func()) {
	e.engine.Lock()
	thaw = sync.OnceFunc(e.engine.Unlock)
	r.Cleanup(thaw)
	return thaw
}

func isOpError(t testing.TB, err, cause error) {
	t.Helper()
	var op *volley.OpError
	assert.ErrorAs(t, err, &op)
	assert.ErrorIs(t, err, cause)
}
