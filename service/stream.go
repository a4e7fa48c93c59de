package service

import (
	"cmp"
	"context"
	"io"
	"net"
	"syscall"
	"time"

	"github.com/volley/volley/internal/progress"
	"github.com/volley/volley/service/internal/wire"
)

// A stream is one end of a connection from DialStream. This file has its frames, and netconn.go what users call.
type stream struct {
	inOutbox
	conn   *conn
	id     uint16
	name   string
	delays *Server // whose Shutdown waits for it, or nil

	in, out direction
	unread  byteQueue
	allowed int // bytes that the peer may still send
	owed    int // credit

	credit  int
	writing bool   // a Write has its turn
	pending []byte // what is left of that one's bytes

	gotEOF, gotClose  bool
	eofDue            bool
	over              bool // it has been closed at either end, or its session has ended
	closed, sentClose bool

	ctx    context.Context // nil until it is asked for
	cancel context.CancelFunc
}

// A direction is the reading or the writing half of a stream.
type direction struct {
	err      error // of all further calls; for reads, once there is nothing unread
	changed  signal
	deadline time.Time
	expired  bool
	timer    *time.Timer
}

// end keeps the first cause.
func (d *direction) end(e *progress.Engine, cause error) {
	d.err = cmp.Or(d.err, cause)
	d.changed.broadcast(e)
}

func (c *conn) newStream(id uint16) *stream {
	if c.streams == nil {
		c.streams = map[uint16]*stream{}
	}
	c.streams[id] = &stream{conn: c, id: id, allowed: wire.StreamWindow, credit: wire.StreamWindow}
	return c.streams[id]
}

func (c *conn) deliverToStream(h wire.Header, bytes []byte) error {
	s, engine := c.streams[h.ID], c.end.engine
	switch {
	case s == nil || s.gotClose:
		return wire.ErrCorrupt
	case h.Kind == wire.Data && !s.gotEOF && len(bytes) > 0 && len(bytes) <= s.allowed:
		s.take(bytes)
	case h.Kind == wire.Credit && h.Number > 0 && int(h.Number) <= wire.StreamWindow-s.credit:
		s.credit += int(h.Number)
	case h.Kind == wire.EOF && !s.gotEOF:
		s.gotEOF = true
		s.in.end(engine, io.EOF)
	case h.Kind == wire.Close:
		s.gotClose = true
		s.end(io.EOF, syscall.EPIPE)
		s.forgetIfClosed()
	default:
		return wire.ErrCorrupt
	}
	c.queue(s)
	return nil
}

func (s *stream) take(bytes []byte) {
	s.allowed -= len(bytes)
	if s.in.err != nil {
		s.owed += len(bytes)
		return
	}
	s.unread.write(bytes)
	s.in.changed.broadcast(s.conn.end.engine)
}

// end is for a stream that will carry nothing more.
func (s *stream) end(ofReads, ofWrites error) {
	engine := s.conn.end.engine
	s.in.end(engine, ofReads)
	s.out.end(engine, ofWrites)
	s.over = true
	if s.cancel != nil {
		s.cancel()
		engine.Readied()
	}
}

func (c *conn) failStreams(err error) {
	for _, s := range c.streams {
		s.end(err, err)
		s.sentClose = s.sentClose || !s.closed // or the peer would take what it has for all
	}
}

// close leaves it to a poll to tell the peer.
func (s *stream) close() {
	s.closed, s.unread, s.in.err, s.out.err = true, byteQueue{}, nil, nil
	s.end(net.ErrClosed, net.ErrClosed)
	s.in.setDeadline(s.conn.end.engine, time.Time{})
	s.out.setDeadline(s.conn.end.engine, time.Time{})
	s.conn.queue(s)
	if s.delays != nil {
		s.delays.deactivate()
	}
}

func (s *stream) forgetIfClosed() {
	if s.sentClose && s.gotClose {
		delete(s.conn.streams, s.id)
	}
}

// next returns the kind of frame that is due, or 0.
func (s *stream) next() wire.Kind {
	switch {
	case s.sentClose:
	case s.closed:
		return wire.Close
	case s.over:
	case s.owed >= wire.StreamWindow/4:
		return wire.Credit
	case s.eofDue:
		return wire.EOF
	case len(s.pending) > 0 && s.credit > 0 && s.out.err == nil:
		return wire.Data
	}
	return 0
}

func (s *stream) hasFrames() bool { return s.next() != 0 }

func (s *stream) sendNext() bool {
	h := wire.Header{Kind: s.next(), ID: s.id}
	switch h.Kind {
	case 0:
		return false
	case wire.Data:
		return s.sendData(h)
	case wire.Credit:
		h.Number = uint32(s.owed)
	}
	if !s.conn.say(h) {
		return false
	}
	switch h.Kind {
	case wire.Credit:
		s.allowed, s.owed = s.allowed+s.owed, 0
	case wire.EOF:
		s.eofDue = false
	case wire.Close:
		s.sentClose = true
		s.forgetIfClosed()
	}
	return true
}

func (s *stream) sendData(h wire.Header) bool {
	piece := s.pending[:min(len(s.pending), s.credit)]
	rest, sent := s.conn.sendFrame(s.conn.encode(h), piece)
	n := len(piece) - len(rest)
	s.pending, s.credit = s.pending[n:], s.credit-n
	if len(s.pending) == 0 {
		s.out.changed.broadcast(s.conn.end.engine)
	}
	return sent
}
