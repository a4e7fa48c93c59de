package service

import (
	"context"
	"os"
	"runtime"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/volley/volley/internal/testing/testenv"
	"github.com/volley/volley/service/internal/wire"
)

func TestPace(t *testing.T) {
	run := func(p *pace, calls int, took func(call int) time.Duration) (quick int) {
		for call := range calls {
			if p.isQuick() {
				quick++
			}
			if timed := p.begin(); timed || took(call) > lookTime { // the timer catches a call that blocks
				p.took(took(call))
			}
		}
		return quick
	}
	always := func(d time.Duration) func(int) time.Duration { return func(int) time.Duration { return d } }
	p := newPace()
	assert.Equal(t, 995, run(&p, 1000, always(time.Microsecond)), "a few calls are proof")
	assert.Zero(t, p.debt)
	assert.Less(t, run(&p, 1000, always(50*time.Microsecond)), timeEvery+3, "a slow one is soon found")
	assert.Greater(t, run(&p, 5000, always(0)), 3000, "and can recover")
	assert.Equal(t, 1, run(&p, 10_000, func(call int) time.Duration { return time.Duration(max(1-call%100, 0)) * 5 * time.Millisecond }),
		"one that blocks once in a hundred calls is never quick again")
}

// Each of many methods has proved quick, and then all block.
func TestQuickHandlersThatBlockLetOtherCallsPass(t *testing.T) {
	onEach(t, func(r *rig) {
		const methods = 20
		entered, opened := make(chan struct{}), make(chan struct{})
		for i := range methods {
			r.server.Handle(strconv.Itoa(i), func(_ context.Context, request, _ []byte) ([]byte, error) {
				if len(request) > 0 {
					entered <- struct{}{}
					<-opened
				}
				return nil, nil
			})
		}
		c := r.connect()
		r.server.engine.Do(func() {
			for _, m := range r.server.methods {
				m.pace = pace{}
			}
		})
		var results []<-chan error
		for i := range methods {
			results = append(results, start(r.ctx, c, strconv.Itoa(i), []byte("block")))
		}
		for range methods {
			<-entered
		}
		r.echoes(c, 8)
		close(opened)
		for _, result := range results {
			assert.NoError(r, <-result)
		}
	})
}

func TestAnIdleServerHasNoTimerAndFewWorkers(t *testing.T) {
	r := onOne(t)
	g := r.gate(r.server, "gate")
	c := r.connect()
	p := &r.server.workers
	var results []<-chan error
	for range 2 * mostIdle {
		results = append(results, start(r.ctx, c, "gate", nil))
		<-g.entered
	}
	g.open()
	for _, result := range results {
		assert.NoError(t, <-result)
	}
	r.server.engine.Do(func() { r.server.methods["echo"].pace = pace{} })
	r.echoes(c, 8)
	r.until(&r.server.end, func() bool { return p.timer != nil && !p.ticking && p.idle >= mostIdle-1 })
	r.server.engine.Do(func() { assert.LessOrEqual(t, p.idle, mostIdle) })
}

// A reader that has been woken, and has yet to run, is counted on to poll. It must also do so if the process was asleep.
func TestFramesLeaveThoughAWokenReaderHasYetToRun(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	onEach(t, func(r *rig) {
		l, c := r.server.Streams("stream"), r.connect()
		for _, size := range []int{8, 100 << 10} {
			dialed, _ := r.pipe(c, l)
			read := make(chan error, 1)
			go func() {
				_, err := dialed.Read(make([]byte, 1))
				read <- err
			}()
			require.Eventually(r, func() bool {
				c.engine.Lock()
				defer c.engine.Unlock()
				c.engine.Leave()
				return len(dialed.(*stream).in.changed.waiters) == 1 && !c.engine.Alone()
			}, testenv.Patience, time.Millisecond)
			require.NoError(r, dialed.SetReadDeadline(time.Unix(1, 0)))
			_, err := c.Call(r.ctx, "echo", make([]byte, size), nil)
			assert.NoError(r, err)
			assert.ErrorIs(r, <-read, os.ErrDeadlineExceeded)
		}
	})
}

// Otherwise one client's backlog would keep another's call from being seen.
func TestWorkersPollBetweenSlowCalls(t *testing.T) {
	r := onOne(t)
	g := r.gate(r.server, "gate")
	i, p := intrude(t, r.server, 0, false), &r.server.workers
	const calls = 100
	var before uint64
	r.server.engine.Do(func() {
		for id := range calls {
			assert.NoError(t, i.sink.Deliver(request(wire.Call, id, 0, wire.Never, "gate")))
		}
		before = p.server.links.Polls
	})
	for range calls {
		<-g.entered
	}
	r.server.engine.Do(func() { assert.GreaterOrEqual(t, p.server.links.Polls-before, uint64(calls-1)) })
	g.open()
	i.leave(t)
}
