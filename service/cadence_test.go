package service

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

// A feedRun is what a cadence makes of messages that come a gap apart, if sending one takes cost.
type feedRun struct {
	cadence
	now                  time.Duration
	streaming            bool
	sent, clocks, checks int
}

func (r *feedRun) publish(messages, length int, gap, cost time.Duration) {
	r.sent, r.clocks, r.checks = 0, 0, 0
	for range messages {
		r.now += gap
		switch {
		case !r.streaming && r.isLone(r.now):
			r.now += cost
			r.sentAt = r.now
			r.sent++
		case !r.streaming:
			r.streaming = true
		case r.count(length):
			r.clocks++
			if due, over := r.check(r.now); due {
				r.checks++
				r.streaming = !over
			}
		}
	}
}

func TestAPublisherSendsLoneMessagesAndShortBurstsItself(t *testing.T) {
	r := feedRun{now: time.Second}
	for _, gap := range []time.Duration{3 * time.Microsecond, 100 * time.Microsecond, time.Hour} {
		r.publish(100, 64, gap, 4*time.Microsecond)
		assert.Equal(t, 100, r.sent, gap)
	}
	r.publish(mostBurst-1, 64, 10, 4*time.Microsecond)
	assert.Equal(t, mostBurst-1, r.sent)
}

func TestAStreamIsLeftToThePollerUntilItSlowsDown(t *testing.T) {
	r := feedRun{now: time.Second}
	r.publish(100_000, 64, 20, 4*time.Microsecond)
	assert.Equal(t, mostBurst, r.sent)
	assert.InDelta(t, 100_000*20/checkTime, r.checks, 10)
	assert.Less(t, r.clocks, 100_000/30)

	r.publish(1000, 64, 10*time.Microsecond, 4*time.Microsecond)
	assert.Greater(t, r.sent, 1000-2*mostSkipped)

	r.publish(1000, 64<<10, 5*time.Microsecond, 20*time.Microsecond)
	assert.LessOrEqual(t, r.sent, mostBurst, "long messages are a stream at a lower rate")
}
