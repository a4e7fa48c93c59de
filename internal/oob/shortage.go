package oob

import (
	"net"
	"os"
	"sync"
	"time"

	"github.com/volley/volley/internal/secure"
	"github.com/volley/volley/internal/sys"
)

// A listener that cannot accept looks like a stopped process, for which callers would wait for ever. So a connector keeps
// one descriptor in reserve, with which it tells them the cause.
type reserve struct {
	mu     sync.Mutex
	file   *os.File // nil while it is in use, or could not be had
	warned sync.Once
}

// fill reports whether the reserve is there.
func (r *reserve) fill() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.file == nil {
		r.file, _ = os.Open(os.DevNull)
	}
	return r.file != nil
}

func (r *reserve) release() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.file.Close()
	r.file = nil
}

// A timedListener is one whose Accept can be limited, as those of package net can.
type timedListener interface{ SetDeadline(time.Time) error }

// acceptInShortage spends the reserve on the next caller, and turns that away unless the shortage has passed.
func (c *Connector) acceptInShortage(listener net.Listener, shortage error) (net.Conn, error) {
	// The kernel looks for a descriptor first, so there may be no caller. The reserve must not stay open to the program.
	timed := listener.(timedListener)
	if !sys.HasCaller(listener) || timed.SetDeadline(time.Now().Add(acceptPause)) != nil {
		return nil, shortage
	}
	defer timed.SetDeadline(time.Time{}) //nolint:errcheck // fails only if Accept will
	c.warnOfShortage(shortage)
	c.reserve.release()
	conn, err := listener.Accept()
	if c.reserve.fill() || err != nil {
		return conn, err
	}
	c.turnAway(conn)
	c.reserve.fill()
	return nil, shortage
}

// turnAwayTime is how long one caller may keep the reserve.
const turnAwayTime = 250 * time.Millisecond

func (c *Connector) turnAway(socket net.Conn) {
	defer socket.Close()
	_ = socket.SetDeadline(time.Now().Add(turnAwayTime)) // fails only if the handshake will
	conn, err := c.bind(socket, secure.Server)
	if err == nil {
		_, _, err = receiveHello(conn)
	}
	if err == nil {
		_ = send(conn, reply{Answer: exhausted})
	}
}

func (c *Connector) warnOfShortage(err error) {
	c.reserve.warned.Do(func() {
		c.config.Logger.Warn("volley: a peer cannot connect, since this process is out of descriptors; see ulimit -n",
			"service", c.config.Service, "limit", sys.FileLimit(), "error", err)
	})
}

// joinDescriptors is the most that a Join needs at once.
const joinDescriptors = 4

// checkHeadroom fails if a Join would probably run out of descriptors, which the dialer could not tell from other faults.
func checkHeadroom(conn net.Conn) error {
	for range joinDescriptors {
		fd, err := sys.DupSocket(conn)
		if sys.OutOfDescriptors(err) {
			return err
		} else if err == nil {
			defer sys.Close(fd)
		}
	}
	return nil
}
