package oob

import (
	"context"
	"errors"
	"fmt"
	"math"
	"net"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/volley/volley/btl"
	"github.com/volley/volley/internal/sys"
)

// A watch ends its context when the other end of a connection has fallen silent.
type watch struct {
	ctx    context.Context
	cancel context.CancelCauseFunc
	silent atomic.Int64 // a duration: since the other end's process last answered

	timer             *time.Timer
	conn              net.Conn
	host              *HostWatch // or nil
	timeout, patience time.Duration
	longestStall      time.Duration // after which another connection is a better hope than this one; 0 if none is
}

// newWatch watches conn's host, and its process too unless patience is 0.
func newWatch(ctx context.Context, conn net.Conn, timeout, patience, longestStall time.Duration) *watch {
	w := &watch{conn: conn, host: NewHostWatch(conn, timeout), timeout: timeout, patience: patience, longestStall: longestStall}
	w.ctx, w.cancel = context.WithCancelCause(ctx)
	if w.host != nil || patience > 0 {
		w.timer = time.AfterFunc(math.MaxInt64, w.check) // which must not run before it is stored
		w.timer.Reset(CheckPeriod(timeout))
	}
	return w
}

var errStalled = Mark(errors.New("its host fell silent while the two connected"), btl.ErrPassing)

func (w *watch) check() {
	if w.ctx.Err() != nil {
		return
	}
	if w.host != nil {
		if err := sys.WithFD(w.conn.(syscall.Conn), w.host.Check); err != nil { // as it also is once conn is closed
			w.cancel(err)
		} else if w.longestStall > 0 && w.host.waited > w.longestStall {
			w.cancel(errStalled)
		} else if w.host.Stalled() {
			w.heard()
		}
	}
	period := CheckPeriod(w.timeout)
	if w.patience > 0 && time.Duration(w.silent.Add(int64(period))) > w.patience {
		w.cancel(timeoutError(fmt.Sprintf("no answer in %v (failure_timeout)", w.timeout)))
	}
	w.timer.Reset(period)
}

func (w *watch) stop() {
	w.cancel(nil)
	if w.timer != nil {
		w.timer.Stop()
	}
}

func (w *watch) heard() { w.silent.Store(0) }

// watch is for one exchange, in which the peer may need extra time.
func (c *Config) watch(ctx context.Context, conn net.Conn, extra time.Duration) *watch {
	var patience, longestStall time.Duration
	if c.Heartbeats {
		patience = c.Timeout*13/10 + extra // the margin that heartbeats give
	}
	if c.Resumable {
		longestStall = DialTime(c.Timeout)
	}
	return newWatch(ctx, conn, c.Timeout, patience, longestStall)
}

// CloseIfHostLost has that done for as long as conn is open.
func CloseIfHostLost(conn net.Conn, timeout time.Duration) {
	context.AfterFunc(newWatch(context.Background(), conn, timeout, 0, 0).ctx, func() { conn.Close() })
}
