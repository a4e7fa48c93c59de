package service

import (
	"cmp"
	"context"
	"math"
	"sync"
	"time"

	"github.com/volley/volley/service/internal/wire"
)

// A callContext is a handler's, for a call whose own context can end. Most handlers never wait for theirs, so it has no channel
// or timer until Done is called. It has a lock of its own.
type callContext struct {
	values   context.Context
	deadline time.Time // or zero

	mu     sync.Mutex
	err    error
	done   context.Context
	cancel context.CancelFunc
	timer  *time.Timer
}

func (c *callContext) Deadline() (time.Time, bool) { return c.deadline, !c.deadline.IsZero() }

func (c *callContext) Value(key any) any { return c.values.Value(key) }

func (c *callContext) Err() error {
	if !c.deadline.IsZero() && time.Until(c.deadline) <= 0 {
		c.end(context.DeadlineExceeded)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.err
}

func (c *callContext) Done() <-chan struct{} { return c.watch().Done() }

// AfterFunc saves each context that is derived from this one a goroutine.
func (c *callContext) AfterFunc(f func()) (stop func() bool) { return context.AfterFunc(c.watch(), f) }

func (c *callContext) watch() context.Context {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.done != nil {
		return c.done
	}
	c.done, c.cancel = context.WithCancel(context.Background())
	if c.err != nil {
		c.cancel()
	} else if !c.deadline.IsZero() {
		c.timer = time.AfterFunc(time.Until(c.deadline), func() { c.end(context.DeadlineExceeded) })
	}
	return c.done
}

// end keeps the first cause.
func (c *callContext) end(cause error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.err = cmp.Or(c.err, cause)
	if c.done != nil {
		c.cancel()
	}
	if c.timer != nil {
		c.timer.Stop()
	}
}

// encodeDeadline is for a context that can end.
func (c *conn) encodeDeadline(deadline time.Time) wire.Deadline {
	if deadline.IsZero() {
		return wire.NoDeadline
	}
	now, origin := time.Now(), int64(0)
	if c.oneClock {
		origin = now.UnixNano()
	}
	return wire.Deadline(origin + min(max(int64(deadline.Sub(now)), 1), math.MaxInt64-origin))
}

func (c *conn) decodeDeadline(d wire.Deadline) time.Time {
	if d == wire.NoDeadline {
		return time.Time{}
	}
	now, left := time.Now(), time.Duration(max(d, 0))
	if c.oneClock {
		left -= time.Duration(now.UnixNano())
	}
	return now.Add(left)
}
