package service

import (
	"context"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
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
