package volleynet

import (
	"cmp"
	"context"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/volley/volley"
)

// linger is how long Close waits for the peer to take the last chunk and frame. Only a stopped peer takes that long.
const linger = time.Second

// A conn is one end of a connection.
type conn struct {
	peer   *peer
	port   port
	dialed bool
	closed atomic.Bool
	in     reader
	out    writer

	undrainedAt atomic.Int32 // its position in its peer's undrained, from 1, or else 0

	mu        sync.Mutex
	remote    port                    // 0 until a dial is accepted, and then fixed
	answer    context.CancelCauseFunc // while Dial waits
	closeSent bool                    // kindClose has been sent, so nothing more may be
	closeSend volley.Request          // the send of kindClose
}

func newConn(p *peer) *conn {
	c := &conn{peer: p}
	c.in.conn, c.in.ended, c.out.conn, c.out.credit = c, make(chan struct{}), c, window
	c.in.deadline.open()
	c.out.deadline.open()
	return c
}

func (c *conn) Read(b []byte) (int, error) {
	n, err := c.in.read(b)
	return n, c.describe("read", err)
}

func (c *conn) Write(b []byte) (int, error) {
	n, err := c.out.write(b)
	return n, c.describe("write", err)
}

// Close does not wait for the peer to read. What was written still arrives, and then io.EOF.
func (c *conn) Close() error {
	if c.closed.Swap(true) {
		return c.describe("close", net.ErrClosed)
	}
	// Wait, because closing the Process next would cancel a chunk or a frame that has not left yet.
	ctx, cancel := context.WithTimeout(context.Background(), linger)
	defer cancel()
	_, _ = c.hangUp().Wait(ctx) // as on TCP, a peer that is gone is no error here
	_, _ = c.out.last().Wait(ctx)
	return nil
}

// CloseWrite lets the peer read io.EOF after what was written. Later writes are syscall.EPIPE.
func (c *conn) CloseWrite() error {
	if c.closed.Load() {
		return c.describe("close", net.ErrClosed)
	}
	chunks := c.out.stop(syscall.EPIPE)
	c.send(controlTag, frame{kind: kindEOF, to: c.remote, chunks: chunks}.encode())
	return nil
}

// CloseRead makes reads return io.EOF. What the peer has written, or goes on writing, is dropped.
func (c *conn) CloseRead() error {
	if c.closed.Load() {
		return c.describe("close", net.ErrClosed)
	}
	if first := c.in.stop(io.EOF); first {
		c.send(c.remote.creditTag(), make([]byte, 1))
	}
	return nil
}

// send sends a control or credit message. It never blocks, and takes ownership of message.
func (c *conn) send(tag int, message []byte) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.closeSent {
		c.peer.post(tag, message)
		c.peer.undrained.add(c)
	}
}

// hangUp is Close without the wait.
func (c *conn) hangUp() volley.Request {
	c.in.stop(net.ErrClosed)
	return c.sendClose(net.ErrClosed)
}

// sendClose stops all writes, sends kindClose if it has not been sent, and returns that send.
func (c *conn) sendClose(cause error) volley.Request {
	chunks := c.out.stop(cause)
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.closeSent {
		c.closeSent, c.closeSend = true, c.peer.sendFrame(frame{kind: kindClose, to: c.remote, chunks: chunks})
	}
	return c.closeSend
}

func (c *conn) handle(f frame) error {
	// Reading remote needs no lock: once the conn is registered with its peer, only this goroutine changes it.
	if isAnswer := f.kind == kindAccept || f.kind == kindRefuse; isAnswer != (c.remote == 0) {
		return errProtocol
	}
	switch f.kind {
	case kindAccept:
		if dialing := c.answered(f.from, nil); !dialing {
			c.hangUp()
		}
	case kindRefuse:
		c.peer.remove(c)
		c.answered(0, syscall.ECONNREFUSED)
	case kindEOF:
		c.in.finish(f.chunks)
	case kindClose:
		c.sendClose(syscall.EPIPE) // first, so that whoever has read io.EOF cannot write
		c.in.finish(f.chunks)
		c.peer.discard(c.port.creditTag())
		c.peer.remove(c)
	}
	return nil
}

// fail ends the connection because nothing more will come from the peer.
func (c *conn) fail(cause error) {
	c.answered(0, cause)
	c.out.abort(cause)
	c.in.end(cause)
}

func (c *conn) SetDeadline(t time.Time) error {
	return cmp.Or(c.SetReadDeadline(t), c.SetWriteDeadline(t))
}

func (c *conn) SetReadDeadline(t time.Time) error { return c.describe("set", c.in.deadline.set(t)) }

func (c *conn) SetWriteDeadline(t time.Time) error {
	return c.describe("set", c.out.deadline.set(t))
}

func (c *conn) LocalAddr() net.Addr {
	if c.dialed {
		return addr{c.peer.comm.Rank(), c.port}
	}
	return addr{rank: c.peer.comm.Rank()}
}

func (c *conn) RemoteAddr() net.Addr {
	if c.dialed {
		return addr{rank: c.peer.rank}
	}
	return addr{c.peer.rank, c.remote}
}

func (c *conn) describe(op string, err error) error {
	if err == nil || err == io.EOF { //nolint:errorlint // only the bare error is the stream's end
		return err
	}
	return &net.OpError{Op: op, Net: network, Source: c.LocalAddr(), Addr: c.RemoteAddr(), Err: err}
}
