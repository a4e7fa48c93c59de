package oob

import (
	"context"
	"errors"
	"os"
	"time"

	"github.com/volley/volley/internal/core"
)

// A Retry paces the attempts to reach a peer. The last one begins after the timeout, so an outage that is shorter is ridden
// out, and so is a pause of this process.
type Retry struct {
	timeout         time.Duration
	deadline, began time.Time
	pause           time.Duration
}

const shortestPause, longestPause = time.Millisecond, 250 * time.Millisecond

// NewRetry starts the timeout.
func NewRetry(timeout time.Duration) Retry {
	return Retry{timeout: timeout, deadline: time.Now().Add(timeout), began: time.Now()}
}

// Begin notes the start of an attempt, and reports whether that is the last.
func (r *Retry) Begin() (last bool) {
	r.began = time.Now()
	return r.began.After(r.deadline)
}

// Over reports whether to give up, after an attempt that failed with err. That may itself have waited for a whole timeout.
func (r *Retry) Over(err error) bool {
	return r.began.After(r.deadline) || errors.Is(err, os.ErrDeadlineExceeded) && time.Since(r.began) >= r.timeout
}

// Shorten brings the deadline forward, to at most limit from now.
func (r *Retry) Shorten(limit time.Duration) {
	if soon := time.Now().Add(limit); soon.Before(r.deadline) {
		r.deadline = soon
	}
}

// Pause returns how long to wait before the next attempt.
func (r *Retry) Pause() time.Duration {
	r.pause = max(min(2*r.pause, longestPause, r.timeout/10), shortestPause)
	return r.pause
}

// Persist repeats attempt for the timeout, unless final says that an error will last.
func Persist(ctx context.Context, timeout time.Duration, attempt func() error, final func(error) bool) error {
	for r := NewRetry(timeout); ; r.Begin() {
		if err := attempt(); err == nil || final(err) || r.Over(err) || !core.Pause(ctx, r.Pause()) {
			return err
		}
	}
}
