package service

import (
	"bytes"
	"context"
	"encoding/binary"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/volley/volley"
	"github.com/volley/volley/internal/testing/testenv"
)

func TestDialWaitsForItsServer(t *testing.T) {
	r := onOne(t)
	ctx, cancel := context.WithCancel(r.ctx)
	results := make(chan error)
	for _, ctx := range []context.Context{ctx, r.ctx} {
		go func() {
			_, err := Dial(ctx, r.calling, r.address)
			results <- err
		}()
	}
	require.Eventually(t, func() bool {
		clients := r.calling.Stats().Clients
		return len(clients) == 2 && clients[0].Obstacle != "" && clients[1].Obstacle != ""
	}, testenv.Patience, time.Millisecond)
	cancel()
	err := <-results
	isOpError(t, err, context.Canceled)
	assert.ErrorContains(t, err, "no such file")
	r.listen(r.server)
	assert.NoError(t, <-results)
}

func TestShutdownFinishesWhatHasStartedAndHandsOnTheRest(t *testing.T) {
	onEach(t, func(r *rig) {
		old, successor := r.gate(r.server, "gate"), r.newServer()
		r.gate(successor, "gate").open()
		c := r.connect()
		started := start(r.ctx, c, "gate", pattern(1<<20))
		ctx := <-old.entered
		_, err := successor.Listen(r.address)
		isOpError(r, err, syscall.EADDRINUSE)

		shutDown := make(chan error)
		go func() { shutDown <- r.server.Shutdown(r.ctx) }()
		r.until(&c.end, func() bool { return c.current == nil })
		assert.Empty(r, c.Transport())
		later := start(r.ctx, c, "gate", nil)
		r.listen(successor)
		assert.NoError(r, <-later)
		assert.NoError(r, ctx.Err())
		old.open()
		assert.NoError(r, <-started)
		assert.NoError(r, <-shutDown)
		assert.Empty(r, old.entered)
		assert.FileExists(r, strings.TrimPrefix(r.address, pathPrefix), "the successor's")
		_, err = r.server.Listen(newPath(r))
		isOpError(r, err, volley.ErrClosed)
	})
}

func TestRollingUpgradesRunEachCallOnce(t *testing.T) {
	onEach(t, func(r *rig) {
		var runs sync.Map
		newServer := func() (s *Server, busy chan struct{}) {
			s, busy = r.newServer(), make(chan struct{})
			var count atomic.Int32
			s.Handle("once", func(_ context.Context, request, reply []byte) ([]byte, error) {
				_, twice := runs.Swap(binary.LittleEndian.Uint64(request), nil)
				assert.False(r, twice)
				if count.Add(1) == 50 {
					close(busy)
				}
				return append(reply, request...), nil
			})
			r.listen(s)
			return s, busy
		}
		s, busy := newServer()
		c := r.dial()
		var number atomic.Uint64
		var over atomic.Bool
		var callers sync.WaitGroup
		for i := range 12 {
			callers.Go(func() {
				for request := make([]byte, 8<<(i%4*5)); !over.Load(); {
					binary.LittleEndian.PutUint64(request, number.Add(1))
					reply, err := c.Call(r.ctx, "once", request, nil)
					assert.True(r, err == nil && bytes.Equal(request, reply), err)
				}
			})
		}
		for range 8 {
			<-busy
			require.NoError(r, s.Shutdown(r.ctx))
			s, busy = newServer()
		}
		over.Store(true)
		callers.Wait()
	})
}

func TestClosingInterruptsOnlyTheCallsThatHaveStarted(t *testing.T) {
	for name, closeServer := range map[string]func(*rig){
		"Close":    func(r *rig) { assert.NoError(r, r.server.Close()) },
		"Shutdown": func(r *rig) { isOpError(r, r.server.Shutdown(testenv.Ended()), context.Canceled) },
		"Process":  func(r *rig) { assert.NoError(r, r.serving.Close()) },
	} {
		t.Run(name, func(t *testing.T) {
			onEach(t, func(r *rig) {
				g := r.gate(r.server, "gate")
				c := r.connect()
				started := start(context.Background(), c, "gate", nil)
				ctx := <-g.entered
				closeServer(r)
				later := start(r.ctx, c, "echo", nil)
				<-ctx.Done()
				isOpError(r, <-started, ErrInterrupted)
				assert.NoFileExists(r, strings.TrimPrefix(r.address, pathPrefix))
				r.serving = newProcess(r, volley.WithParam("btl", r.btl))
				r.listen(r.newServer())
				assert.NoError(r, <-later)
			})
		})
	}
}

func TestAClosedProcessHasNoService(t *testing.T) {
	r := onOne(t)
	c := r.connect()
	require.NoError(t, r.server.Close())
	waiting := start(r.ctx, c, "echo", nil)
	require.NoError(t, r.calling.Close())
	isOpError(t, <-waiting, volley.ErrClosed)
	_, err := Dial(r.ctx, r.calling, r.address)
	isOpError(t, err, volley.ErrClosed)
	s := NewServer(r.calling)
	_, err = s.Listen(r.address)
	isOpError(t, err, volley.ErrClosed)
	_, err = s.Streams("stream").Accept()
	assert.ErrorIs(t, err, net.ErrClosed)
	assert.NoError(t, s.Shutdown(r.ctx))
}

func TestASuccessorWithAnotherSecretRefusesCalls(t *testing.T) {
	r := onOne(t, secret)
	c := r.connect()
	require.NoError(t, r.server.Shutdown(r.ctx))
	stranger := NewServer(r.serving, WithSecret([]byte("another secret of some length")))
	r.listen(stranger)
	isOpError(t, <-start(r.ctx, c, "echo", nil), ErrRefused)
	require.NoError(t, stranger.Close())
	r.listen(r.newServer())
	r.until(&c.end, func() bool { return c.current != nil })
	r.echoes(c, 8)
}

func TestAClientPastTheLimitWaits(t *testing.T) {
	r := onOne(t)
	r.server.maxClients = 1
	g := r.gate(r.server, "gate")
	first := r.connect()
	start(r.ctx, first, "gate", nil)
	ctx := <-g.entered
	require.NoError(t, first.Close())
	<-ctx.Done()

	dialed := make(chan error)
	go func() {
		_, err := Dial(r.ctx, r.calling, r.address)
		dialed <- err
	}()
	require.Eventually(t, func() bool {
		clients := r.calling.Stats().Clients
		return len(clients) == 1 && strings.Contains(clients[0].Obstacle, "limit of")
	}, testenv.Patience, time.Millisecond, "one that has gone counts while its handlers run")
	g.open()
	assert.NoError(t, <-dialed)
}

func TestAStoppedClientDoesNotHoldUpShutdown(t *testing.T) {
	for _, btl := range transports() {
		for _, address := range []string{newPath(t), "127.0.0.1:0"} {
			r := newRig(t, btl, secret)
			r.serving = newProcess(t, volley.WithParam("btl", btl), volley.WithParam("failure_timeout", "1h"))
			r.server, r.address = r.newServer(), address
			c := r.connect()
			r.echoes(c, 8)
			r.until(&r.server.end, func() bool { return btl != "verbs" || r.server.conns[c.current.session].link.Acknowledged() })
			r.freeze(&c.end)
			assert.NoError(t, r.server.Shutdown(r.ctx))
		}
	}
}
