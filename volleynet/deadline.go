package volleynet

import (
	"context"
	"errors"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"time"
)

// A deadline turns the deadline and the shutdown of one direction into a context. The context is replaced only after it
// has ended, so moving the deadline does not allocate.
type deadline struct {
	current atomic.Pointer[context.Context]

	mu     sync.Mutex
	cancel context.CancelCauseFunc
	at     time.Time
	timer  *time.Timer
	final  error
}

// context returns a context that ends when calls must stop. Its cause is the error that they should return.
func (d *deadline) context() context.Context { return *d.current.Load() }

// open makes sure that the context has not ended. The caller holds mu, unless d is new.
func (d *deadline) open() {
	if d.cancel == nil || d.context().Err() != nil {
		ctx, cancel := context.WithCancelCause(context.Background())
		d.cancel = cancel
		d.current.Store(&ctx)
	}
}

func (d *deadline) set(t time.Time) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if errors.Is(d.final, net.ErrClosed) {
		return d.final
	} else if d.final != nil {
		return nil
	}
	d.stopTimer()
	if t.IsZero() {
		d.open()
		return nil
	}
	now := time.Now()
	left := t.Sub(now)
	if left <= 0 {
		d.cancel(os.ErrDeadlineExceeded)
		return nil
	}
	d.open()
	d.at = now.Add(left) // by the monotonic clock, as the timer is
	if d.timer == nil {
		d.timer = time.AfterFunc(left, d.expire)
	} else {
		d.timer.Reset(left)
	}
	return nil
}

func (d *deadline) stopTimer() {
	if !d.at.IsZero() {
		d.at = time.Time{}
		d.timer.Stop()
	}
}

// expire may run after the deadline has been moved.
func (d *deadline) expire() {
	d.mu.Lock()
	defer d.mu.Unlock()
	if !d.at.IsZero() && time.Until(d.at) <= 0 {
		d.cancel(os.ErrDeadlineExceeded)
	}
}

// shut stops calls for good. It keeps the first cause, except that net.ErrClosed replaces any.
func (d *deadline) shut(cause error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.final == nil || errors.Is(cause, net.ErrClosed) {
		d.final = cause
		d.stopTimer()
		ended, cancel := context.WithCancelCause(context.Background())
		cancel(cause) // before any call can see it
		d.current.Store(&ended)
		d.cancel(cause)
	}
}
