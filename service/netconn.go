package service

import (
	"cmp"
	"context"
	"io"
	"log/slog"
	"net"
	"os"
	"syscall"
	"time"

	"github.com/volley/volley/internal/progress"
)

// This file makes a stream a net.Conn. Its exported methods take the lock.

// longestRead bounds how long a Read holds that.
const longestRead = 64 << 10

func (s *stream) Read(b []byte) (n int, err error) {
	engine := s.conn.end.engine
	engine.Lock()
	defer engine.Unlock()
	for polled := false; s.unread.size == 0 && s.in.err == nil && !s.in.expired && len(b) > 0; polled = true {
		if !polled && engine.Patient() {
			engine.PollBriefly()
		} else {
			s.in.changed.wait(context.Background(), engine)
		}
	}
	switch {
	case s.in.expired:
		return 0, s.describe("read", os.ErrDeadlineExceeded)
	case s.unread.size == 0 && (len(b) > 0 || s.closed):
		return 0, s.describe("read", s.in.err)
	}
	n = s.unread.read(b[:min(len(b), longestRead)])
	s.owed += n
	s.flush()
	return n, nil
}

func (s *stream) flush() {
	if s.hasFrames() {
		s.conn.sendAndLeave(s)
	}
}

// Write returns when the link has all of b. No other Write comes in between.
func (s *stream) Write(b []byte) (n int, err error) {
	engine := s.conn.end.engine
	engine.Lock()
	defer engine.Unlock()
	for s.writing && s.writeError() == nil {
		s.out.changed.wait(context.Background(), engine)
	}
	if err := s.writeError(); err != nil {
		return 0, s.describe("write", err)
	}
	s.writing, s.pending = true, b
	s.conn.send(s)
	for len(s.pending) > 0 && err == nil {
		s.out.changed.wait(context.Background(), engine)
		err = s.writeError()
	}
	n = len(b) - len(s.pending)
	s.writing, s.pending = false, nil
	s.out.changed.broadcast(engine)
	if n == len(b) {
		return n, nil
	}
	return n, s.describe("write", err)
}

func (s *stream) writeError() error {
	if s.out.err == nil && s.out.expired {
		return os.ErrDeadlineExceeded
	}
	return s.out.err
}

// change calls f with the lock held, unless the stream is closed, and then sends what is due.
func (s *stream) change(op string, f func(*progress.Engine)) error {
	engine := s.conn.end.engine
	engine.Lock()
	defer engine.Unlock()
	if s.closed {
		return s.describe(op, net.ErrClosed)
	}
	f(engine)
	s.flush()
	return nil
}

// Close does not wait for the peer to read. What was written still arrives, and then io.EOF.
func (s *stream) Close() error { return s.change("close", func(*progress.Engine) { s.close() }) }

// CloseWrite lets the peer read io.EOF after what was written. Later writes are syscall.EPIPE.
func (s *stream) CloseWrite() error {
	return s.change("close", func(engine *progress.Engine) {
		s.eofDue = s.eofDue || s.out.err == nil
		s.out.end(engine, syscall.EPIPE)
	})
}

// CloseRead makes reads return io.EOF. What the peer has written, or goes on writing, is dropped.
func (s *stream) CloseRead() error {
	return s.change("close", func(engine *progress.Engine) {
		s.owed, s.unread = s.owed+s.unread.size, byteQueue{}
		s.in.end(engine, io.EOF)
	})
}

func (s *stream) SetDeadline(t time.Time) error {
	return cmp.Or(s.SetReadDeadline(t), s.SetWriteDeadline(t))
}

func (s *stream) SetReadDeadline(t time.Time) error {
	return s.change("set", func(engine *progress.Engine) { s.in.setDeadline(engine, t) })
}

func (s *stream) SetWriteDeadline(t time.Time) error {
	return s.change("set", func(engine *progress.Engine) { s.out.setDeadline(engine, t) })
}

func (d *direction) setDeadline(engine *progress.Engine, t time.Time) {
	if d.timer != nil {
		d.timer.Stop()
	}
	d.deadline, d.expired = time.Time{}, false
	if t.IsZero() {
		return
	}
	now := time.Now()
	left := t.Sub(now)
	d.deadline = now.Add(left) // by the monotonic clock, as the timer is
	switch {
	case left <= 0:
		d.expireIfDue(engine)
	case d.timer != nil:
		d.timer.Reset(left)
	default:
		d.timer = time.AfterFunc(left, func() {
			engine.Lock()
			defer engine.Unlock()
			d.expireIfDue(engine)
		})
	}
}

// expireIfDue may be called after the deadline has been moved.
func (d *direction) expireIfDue(engine *progress.Engine) {
	if !d.deadline.IsZero() && time.Until(d.deadline) <= 0 {
		d.expired = true
		d.changed.broadcast(engine)
	}
}

func (s *stream) LocalAddr() net.Addr  { return streamAddr(s.name) }
func (s *stream) RemoteAddr() net.Addr { return streamAddr(s.conn.peer) }

func (s *stream) describe(op string, err error) error {
	if err == io.EOF { //nolint:errorlint // only the bare error is the stream's end
		return err
	}
	return &net.OpError{Op: op, Net: network, Source: s.LocalAddr(), Addr: s.RemoteAddr(), Err: err}
}

// The remaining methods are for package volleygrpc.

// Context ends when either end has closed the stream, or its session has ended, even if there is still something to read.
func (s *stream) Context() context.Context {
	s.conn.end.engine.Lock()
	defer s.conn.end.engine.Unlock()
	if s.ctx == nil {
		s.ctx, s.cancel = context.WithCancel(context.Background())
	}
	if s.over {
		s.cancel()
	}
	return s.ctx
}

// MaxMessage returns each end's WithMaxMessage.
func (s *stream) MaxMessage() (ours, theirs int) { return s.conn.end.maxMessage, s.conn.peerLimit }

// Logger returns the Process's.
func (s *stream) Logger() *slog.Logger { return s.conn.end.links.Logger }

// Reserve is for a reader at the server that will hold n bytes of the stream at once, up to its WithMaxMessage. It waits while the
// client's other streams hold too many. ctx must end when the stream's own does. After nil, Release must follow.
func (s *stream) Reserve(ctx context.Context, n int) error {
	c, engine := s.conn, s.conn.end.engine
	engine.Lock()
	defer engine.Unlock()
	for n > c.unreserved {
		if err := ctx.Err(); err != nil {
			return err
		}
		c.released.wait(ctx, engine)
	}
	c.unreserved -= n
	return nil
}

// Release undoes Reserve.
func (s *stream) Release(n int) {
	c, engine := s.conn, s.conn.end.engine
	engine.Lock()
	defer engine.Unlock()
	c.unreserved += n
	c.released.broadcast(engine)
}
