package service

import (
	"context"
	"net"

	"github.com/volley/volley/internal/core"
)

// maxBacklog is how many streams may wait for one listener's Accept.
const maxBacklog = 4096

// A streamListener is what Streams returns.
type streamListener struct {
	server         *Server
	name           string
	backlog        core.Queue[*stream]
	changed        signal
	closed         error
	delaysShutdown bool
}

// DelayShutdown has Shutdown wait for the listener's later streams to be closed, as it does for calls. It is for package volleygrpc.
func (l *streamListener) DelayShutdown() {
	l.server.engine.Lock()
	defer l.server.engine.Unlock()
	l.delaysShutdown = true
}

func (l *streamListener) add(s *stream) {
	s.name = l.name
	if l.delaysShutdown {
		s.delays = l.server
		l.server.active++
	}
	l.backlog.Push(s)
	l.changed.broadcast(l.server.engine)
}

func (l *streamListener) Accept() (net.Conn, error) {
	engine := l.server.engine
	engine.Lock()
	defer engine.Unlock()
	for l.closed == nil && l.backlog.Len() == 0 {
		l.changed.wait(context.Background(), engine)
	}
	if l.closed != nil {
		return nil, &net.OpError{Op: "accept", Net: network, Addr: l.Addr(), Err: l.closed}
	}
	return l.backlog.Pop(), nil
}

// Close also closes the streams that have not been accepted.
func (l *streamListener) Close() (err error) {
	l.server.engine.Do(func() {
		if l.closed != nil {
			err = &net.OpError{Op: "close", Net: network, Addr: l.Addr(), Err: l.closed}
			return
		}
		l.close(net.ErrClosed)
		for l.backlog.Len() > 0 {
			l.backlog.Pop().close()
		}
	})
	return err
}

func (l *streamListener) close(cause error) {
	l.closed = cause
	delete(l.server.streams, l.name)
	l.changed.broadcast(l.server.engine)
}

func (l *streamListener) Addr() net.Addr { return streamAddr(l.name) }

const network = "volley"

// A streamAddr is a stream's name at this end, and the peer's address at the other.
type streamAddr string

func (streamAddr) Network() string  { return network }
func (a streamAddr) String() string { return string(a) }
