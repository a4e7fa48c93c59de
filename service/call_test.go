package service

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"math"
	"math/rand/v2"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/volley/volley"
	"github.com/volley/volley/internal/sys/race"
	"github.com/volley/volley/internal/testing/testenv"
	"github.com/volley/volley/service/internal/wire"
)

func TestEveryLengthComesBackWhole(t *testing.T) {
	onEach(t, func(r *rig) {
		c := r.connect()
		assert.Equal(r, r.btl, c.Transport())
		for _, edge := range []int{32, wire.Short, 8 << 10, chunkSize, longestPiece, 64 << 10} {
			for size := edge - 32; size <= edge+32; size += 1 + edge>>13 {
				r.echoes(c, size)
			}
		}
		r.echoes(c, 5<<20)
		r.echoes(c, 5<<20)
	})
}

func TestTheAnswerIsAppended(t *testing.T) {
	onEach(t, func(r *rig) {
		c := r.connect()
		for _, size := range []int{3, 100 << 10} {
			request := pattern(size)
			for _, room := range []int{0, size} {
				given := append(make([]byte, 0, 4+room), "head"...)
				reply, err := c.Call(r.ctx, "echo", request, given)
				require.NoError(r, err)
				assert.True(r, bytes.Equal(append([]byte("head"), request...), reply))
				assert.Equal(r, room > 0, &given[0] == &reply[0])
			}
			reply, err := c.Call(r.ctx, "echo", request, request[:0])
			require.NoError(r, err)
			assert.True(r, bytes.Equal(pattern(size), reply), "one buffer serves for both")
		}
	})
}

func TestManyCallersGetTheirOwnAnswers(t *testing.T) {
	onEach(t, func(r *rig) {
		r.listen(r.server)
		clients := []*Client{r.dial(), r.dial()}
		var callers sync.WaitGroup
		for seed := range 32 {
			callers.Go(func() {
				random := rand.New(rand.NewPCG(uint64(seed), 0))
				for range 60 {
					r.echoes(clients[seed%2], random.IntN(1<<random.IntN(18)))
				}
			})
		}
		callers.Wait()
	})
}

func TestAHandlersOwnMemoryIsNeverWritten(t *testing.T) {
	r := onOne(t)
	cached := pattern(64 << 10)
	r.server.Handle("cached", func(context.Context, []byte, []byte) ([]byte, error) { return cached, nil })
	r.server.Handle("same", func(_ context.Context, request, _ []byte) ([]byte, error) { return request, nil })
	c := r.connect()
	for range 8 {
		reply, err := c.Call(r.ctx, "cached", nil, nil)
		require.NoError(t, err)
		assert.True(t, bytes.Equal(pattern(64<<10), reply))
		reply, err = c.Call(r.ctx, "same", pattern(60<<10), nil)
		require.NoError(t, err)
		assert.True(t, bytes.Equal(pattern(60<<10), reply))
		r.echoes(c, 63<<10)
	}
}

func TestErrors(t *testing.T) {
	var log bytes.Buffer
	r := onOne(t)
	r.serving = newProcess(t, volley.WithParam("btl", r.btl), volley.WithLogger(slog.New(slog.NewTextHandler(&log, nil))))
	s := NewServer(r.serving, WithMaxMessage(100_000))
	s.Handle("echo", echo)
	s.Handle("fail", func(_ context.Context, request, reply []byte) ([]byte, error) {
		return append(reply, "dropped"...), errors.New(string(request))
	})
	s.Handle("panic", func(context.Context, []byte, []byte) ([]byte, error) { panic("the password") })
	s.Handle("exit", func(context.Context, []byte, []byte) ([]byte, error) {
		runtime.Goexit()
		return nil, nil
	})
	r.listen(s)
	c := r.dial(WithMaxMessage(10))
	call := func(name string, request []byte) error {
		reply, err := c.Call(r.ctx, name, request, []byte("kept"))
		assert.Equal(t, "kept", string(reply))
		r.echoes(c, 10)
		return err
	}
	remote := func(name, request string) string {
		var remote *RemoteError
		err := call(name, []byte(request))
		require.ErrorAs(t, err, &remote)
		isOpError(t, err, remote)
		assert.NotContains(t, err.Error(), "\x1b")
		return remote.Message
	}
	assert.Equal(t, "out of\x1b stock, and longer than a reply", remote("fail", "out of\x1b stock, and longer than a reply"))
	assert.Empty(t, remote("fail", ""))
	assert.Len(t, remote("fail", strings.Repeat("x", 90_000)), wire.MaxError)
	assert.NotContains(t, remote("panic", ""), "password")
	assert.Contains(t, log.String(), "the password")
	assert.Equal(t, remote("panic", ""), remote("exit", ""))

	isOpError(t, call("other", nil), ErrNotFound)
	isOpError(t, call(strings.Repeat("n", wire.MaxName), make([]byte, 100_000)), ErrNotFound)
	isOpError(t, call(strings.Repeat("n", wire.MaxName+1), nil), volley.ErrInvalid)
	isOpError(t, call("", nil), volley.ErrInvalid)
	isOpError(t, call("echo", make([]byte, 11)), ErrTooLong)
	err := call("echo", make([]byte, 100_001))
	isOpError(t, err, ErrTooLong)
	assert.EqualError(t, err, `volley: call: "echo" at `+r.address+
		": the message is past a limit: the request has 100001 bytes, and the server's WithMaxMessage is 100000")
}

func TestBadNamesPanic(t *testing.T) {
	s := onOne(t).server
	s.Streams("echo")
	for _, name := range []string{"", "echo", strings.Repeat("n", wire.MaxName+1)} {
		assert.Panics(t, func() { s.Handle(name, echo) })
		assert.Panics(t, func() { s.Streams(name) })
	}
	assert.Panics(t, func() { s.Handle("other", nil) })
}

func TestAHandlerHasItsCallersContext(t *testing.T) {
	onEach(t, func(r *rig) {
		g := r.gate(r.server, "gate")
		c := r.connect()

		deadline := time.Now().Add(time.Hour)
		ctx, cancel := context.WithDeadline(context.Background(), deadline)
		result := start(ctx, c, "gate", nil)
		first := <-g.entered
		theirs, has := first.Deadline()
		assert.True(r, has)
		assert.WithinDuration(r, deadline, theirs, testenv.Patience)
		derived, stop := context.WithCancel(first)
		defer stop()
		assert.NoError(r, first.Err())
		cancel()
		isOpError(r, <-result, context.Canceled)
		<-derived.Done()
		assert.ErrorIs(r, first.Err(), context.Canceled)

		result = start(context.Background(), c, "gate", nil)
		second := <-g.entered
		_, has = second.Deadline()
		assert.False(r, has)
		assert.NoError(r, second.Err())
		require.NoError(r, c.Close())
		isOpError(r, <-result, volley.ErrClosed)
		<-second.Done()
		assert.Empty(r, c.Transport())
		isOpError(r, <-start(r.ctx, c, "echo", nil), volley.ErrClosed)
	})
}

func TestACallContextEndsAtItsDeadline(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		began := time.Now()
		newContext := func() *callContext {
			return &callContext{values: context.Background(), deadline: began.Add(time.Second)}
		}
		watched, unwatched := newContext(), newContext()
		derived, cancel := context.WithTimeout(watched, time.Hour)
		defer cancel()
		assert.NoError(t, unwatched.Err())
		<-derived.Done()
		assert.Equal(t, time.Second, time.Since(began))
		assert.ErrorIs(t, derived.Err(), context.DeadlineExceeded)
		assert.ErrorIs(t, unwatched.Err(), context.DeadlineExceeded)
		unwatched.end(context.Canceled)
		<-unwatched.Done()
		assert.ErrorIs(t, context.Cause(unwatched), context.DeadlineExceeded)
	})
}

func TestDeadlinesKeepTheirMeaningOnTheWire(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for _, c := range []*conn{{oneClock: true}, {}} {
			now := time.Now()
			assert.Zero(t, c.decodeDeadline(c.encodeDeadline(time.Time{})))
			assert.Equal(t, time.Second, c.decodeDeadline(c.encodeDeadline(now.Add(time.Second))).Sub(now))
			assert.Equal(t, time.Nanosecond, c.decodeDeadline(c.encodeDeadline(now.Add(-time.Hour))).Sub(now))
			assert.Equal(t, wire.NoDeadline, c.encodeDeadline(now.AddDate(1000, 0, 0)))
			assert.False(t, c.decodeDeadline(math.MinInt64).After(now))
		}
	})
}

func TestACallReturnsWhileItsServerIsStopped(t *testing.T) {
	onEach(t, func(r *rig) {
		var runs atomic.Int32
		r.server.Handle("count", func(context.Context, []byte, []byte) ([]byte, error) {
			runs.Add(1)
			return nil, nil
		})
		c := r.connect()
		thaw := r.freeze(&r.server.end)
		for size, callers := range map[int]int{1000: 100, 32 << 20: 1} {
			request := make([]byte, size)
			ctx, cancel := context.WithTimeout(r.ctx, 20*time.Millisecond)
			var calls sync.WaitGroup
			for range callers {
				calls.Go(func() { isOpError(r, <-start(ctx, c, "count", request), context.DeadlineExceeded) })
			}
			calls.Wait()
			cancel()
			clear(request) // for the race detector
		}
		thaw()
		r.echoes(c, 1<<20)
		r.until(&c.end, func() bool { return len(c.current.free) == len(c.current.slots) })
		assert.Equal(r, r.server.window, c.current.window)
		assert.Zero(r, runs.Load(), "a call that has expired is not started")
	})
}

func TestALateAnswerIsDropped(t *testing.T) {
	onEach(t, func(r *rig) {
		g := r.gate(r.server, "gate")
		c := r.connect()
		ctx, cancel := context.WithCancel(r.ctx)
		reply, returned := make([]byte, 0, 1<<20), make(chan error)
		go func() {
			_, err := c.Call(ctx, "gate", pattern(1<<20), reply)
			returned <- err
		}()
		<-g.entered
		thaw := r.freeze(&r.server.end)
		cancel()
		isOpError(r, <-returned, context.Canceled)
		g.open()
		thaw()
		r.echoes(c, 100)
		r.until(&c.end, func() bool { return len(c.current.free) == len(c.current.slots) })
		assert.True(r, bytes.Equal(make([]byte, 1<<20), reply[:1<<20]))
	})
}

func TestCancellingAtAnyMomentHarmsNoOtherCall(t *testing.T) {
	onEach(t, func(r *rig) {
		c := r.connect()
		var callers sync.WaitGroup
		for seed := range 8 {
			callers.Go(func() {
				random := rand.New(rand.NewPCG(uint64(seed), 1))
				for range 100 {
					request := pattern(random.IntN(1 << random.IntN(20)))
					ctx, cancel := context.WithTimeout(r.ctx, time.Duration(random.IntN(1<<random.IntN(22))))
					reply, err := c.Call(ctx, "echo", request, nil)
					cancel()
					assert.True(r, err == nil && bytes.Equal(request, reply) || errors.Is(err, context.DeadlineExceeded), err)
				}
			})
		}
		callers.Wait()
		r.until(&c.end, func() bool { return len(c.current.free) == len(c.current.slots) })
		assert.EqualValues(r, 1, r.calling.Stats().Clients[0].Connections)
	})
}

func TestCallersPastTheLimitWait(t *testing.T) {
	r := onOne(t)
	g := r.gate(r.server, "gate")
	c := r.connect()
	var results []<-chan error
	for range wire.MaxCalls {
		results = append(results, start(r.ctx, c, "gate", nil))
		<-g.entered
	}
	ctx, cancel := context.WithCancel(r.ctx)
	impatient, patient := start(ctx, c, "gate", nil), start(r.ctx, c, "gate", nil)
	r.until(&c.end, func() bool { return c.short.size == 2 })
	r.echoes(r.dial(), 8)
	cancel()
	isOpError(t, <-impatient, context.Canceled)
	g.open()
	for _, result := range append(results, patient) {
		assert.NoError(t, <-result)
	}
	assert.Len(t, g.entered, 1)
}

func TestLongRequestsPastTheWindowWaitAndShortOnesPassThem(t *testing.T) {
	r := onOne(t, WithMaxMessage(8<<20))
	g := r.gate(r.server, "gate")
	c := r.connect()
	request := make([]byte, 8<<20)
	results := []<-chan error{start(r.ctx, c, "gate", request), start(r.ctx, c, "gate", request), start(r.ctx, c, "gate", request)}
	<-g.entered
	<-g.entered
	r.until(&c.end, func() bool { return c.long.size == 1 })
	r.echoes(c, wire.Short)
	g.open()
	for _, result := range results {
		assert.NoError(t, <-result)
	}
}

func TestAHandlerMayCallItsOwnServer(t *testing.T) {
	onEach(t, func(r *rig) {
		r.calling = r.serving
		c := r.connect()
		r.server.Handle("shorten", func(ctx context.Context, request, reply []byte) ([]byte, error) {
			if len(request) == 0 {
				return reply, nil
			}
			return c.Call(ctx, "shorten", request[1:], append(reply, request[0]))
		})
		for range 20 {
			reply, err := c.Call(r.ctx, "shorten", []byte("abcdefgh"), nil)
			require.NoError(r, err)
			assert.Equal(r, "abcdefgh", string(reply))
		}
	})
}

func TestACallWithReusedBuffersAllocatesNothing(t *testing.T) {
	if race.Enabled {
		t.Skip("the race detector allocates")
	}
	onEach(t, func(r *rig) {
		c := r.connect()
		for _, size := range []int{0, 64, wire.Short + 1, 1 << 20} {
			request, reply := make([]byte, size), make([]byte, 0, size)
			call := func() {
				if _, err := c.Call(context.Background(), "echo", request, reply); err != nil {
					r.Fatal(err)
				}
			}
			testing.AllocsPerRun(20, call)
			assert.Zero(r, testing.AllocsPerRun(100, call), "%d bytes", size)
		}
	})
}
