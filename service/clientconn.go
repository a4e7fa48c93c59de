package service

import (
	"context"
	"encoding/binary"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/volley/volley/service/internal/wire"
)

// A clientConn is a client's end of a session.
type clientConn struct {
	conn
	client *Client

	slots  []*slot // by ID
	free   []*slot
	window int // what is left of the server's

	feeds      map[uint16]*feed
	nextFeed   uint16  // where to look for a free ID
	unasked    []*feed // those that wait for their turn to subscribe
	unanswered int     // those that have had it

	server    wire.ID
	retired   chan struct{} // closed when it takes no more calls
	session   wire.ID
	remote    address
	home      wire.Transport // of its first link
	attempts  atomic.Uint32  // at a link
	returning bool           // a goroutine tries to bring it home
}

// A slot is a call's ID, from the call's start until the server has answered. That may be long after the caller has left.
type slot struct {
	inOutbox
	conn  *clientConn
	id    uint16
	stage stage
	call  *call // nil once the caller has left

	kind      wire.Kind
	cost      int    // of the window
	rest      []byte // of the request
	lastFrame uint64 // how many the session had sent with the request's last
	cancel    uint8  // the Detail of a Cancel that is due
	cancelDue bool

	status  wire.Status
	missing int // bytes of the answer
}

type stage uint8

const (
	unused stage = iota
	unsent
	sending
	sent // or cancelled half-way
	answering
)

func costOf(length int) int {
	if length > wire.Short {
		return length
	}
	return 0
}

// takes reports whether assign need not wait.
func (c *clientConn) takes(k *call) bool {
	return (len(c.free) > 0 || len(c.slots) < wire.MaxCalls) && costOf(len(k.request)) <= c.window || len(k.request) > c.peerLimit
}

// assign gives k a slot, which the caller must send or queue. If it returns nil, k has failed.
func (c *clientConn) assign(k *call) (s *slot) {
	if len(k.request) > c.peerLimit {
		c.client.finish(k, fmt.Errorf("%w: the request has %d bytes, and the server's WithMaxMessage is %d", ErrTooLong, len(k.request), c.peerLimit))
		return nil
	}
	if last := len(c.free) - 1; last >= 0 {
		s, c.free = c.free[last], c.free[:last]
	} else {
		s = &slot{conn: c, id: uint16(len(c.slots))}
		c.slots = append(c.slots, s)
	}
	s.stage, s.call, s.kind, s.cost, s.rest, k.slot = unsent, k, k.kind, costOf(len(k.request)), k.request, s
	c.window -= s.cost
	return s
}

// release frees the slot, and returns its call unless the caller has left.
func (s *slot) release() *call {
	k := s.detach()
	s.stage, s.cancelDue = unused, false
	s.conn.window += s.cost
	s.conn.free = append(s.conn.free, s)
	return k
}

// detach lets go of the caller's buffers.
func (s *slot) detach() *call {
	k := s.call
	if k != nil {
		k.slot = nil
	}
	s.call, s.rest = nil, nil
	return k
}

// abandon is for a caller whose context has ended.
func (s *slot) abandon(expired bool) {
	if s.stage == unsent {
		s.release()
		s.conn.client.admit()
		s.conn.end.engine.Expedite()
		return
	}
	s.detach()
	if s.stage == sending {
		s.stage = sent
	}
	s.cancelDue, s.cancel = s.stage == sent, 0
	if expired {
		s.cancel = wire.Expired
	}
	s.conn.sendAndLeave(s)
}

func (s *slot) hasFrames() bool { return s.stage == unsent || s.stage == sending || s.cancelDue }

func (s *slot) sendNext() (ok bool) {
	c, k := s.conn, s.call
	var header []byte
	switch {
	case s.stage == unsent:
		deadline := wire.Never
		if k.mayEnd {
			deadline = c.encodeDeadline(k.deadline)
		}
		header = c.encode(wire.Header{Kind: k.kind, Detail: uint8(len(k.name)), ID: s.id, Number: uint32(len(k.request))})
		header = wire.AppendRequest(header, deadline, k.name)
	case s.stage == sending:
		header = c.encode(wire.Header{Kind: wire.More, ID: s.id})
	case s.cancelDue:
		s.cancelDue = !c.say(wire.Header{Kind: wire.Cancel, Detail: s.cancel, ID: s.id})
		return !s.cancelDue
	default:
		return false
	}
	s.rest, ok = c.sendFrame(header, s.rest)
	switch {
	case ok && len(s.rest) == 0:
		s.stage, s.lastFrame = sent, c.sent
	case ok:
		s.stage = sending
	}
	return ok
}

// Deliver implements bml.Protocol.
func (c *clientConn) Deliver(frame []byte) error {
	h, bytes := wire.Parse(frame)
	var s *slot
	if int(h.ID) < len(c.slots) {
		s = c.slots[h.ID]
	}
	switch {
	case c.client.closed != nil:
		return nil
	case h.Kind == wire.Answer && s != nil && s.stage == sent:
		return s.beginAnswer(wire.Status(h.Detail), int(h.Number), bytes)
	case h.Kind == wire.More && s != nil && s.stage == answering:
		return s.takePiece(bytes)
	case h.Kind == wire.GoAway:
		c.retire(c.sent - uint64(uint32(c.sent)-h.Number))
		return nil
	case h.Kind >= wire.Subscribe:
		return c.deliverToFeed(h, bytes)
	}
	return c.deliverToStream(h, bytes)
}

func (s *slot) beginAnswer(status wire.Status, length int, piece []byte) error {
	k, longest := s.call, 0
	var into []byte
	switch {
	case status == wire.OK && s.kind == wire.Open:
		return s.opened(piece)
	case status == wire.OK && k != nil:
		into, longest = k.reply, s.conn.end.maxMessage
	case status == wire.OK:
		longest = s.conn.end.maxMessage
	case status == wire.Failed:
		longest = wire.MaxError
	}
	if length > longest || status > wire.Unstarted {
		return wire.ErrCorrupt
	}
	s.stage, s.status, s.missing, s.cancelDue = answering, status, length, false
	if k != nil {
		k.answer.expect(into, length)
	}
	return s.takePiece(piece)
}

func (s *slot) takePiece(piece []byte) error {
	if len(piece) > s.missing {
		return wire.ErrCorrupt
	}
	s.missing -= len(piece)
	if s.call != nil {
		s.call.answer.add(piece)
	}
	if s.missing > 0 {
		return nil
	}
	client := s.conn.client
	switch k := s.release(); {
	case k == nil:
	case s.status == wire.OK:
		client.finish(k, nil)
	case !k.deadline.IsZero() && time.Until(k.deadline) <= 0: // the server's timer has beaten the caller's
		client.finish(k, context.DeadlineExceeded)
	case s.status == wire.Unstarted:
		client.submit(k)
	default:
		client.finish(k, client.errorOf(s.status, k))
	}
	if client.short.size+client.long.size > 0 {
		client.admit()
	}
	return nil
}

func (c *Client) errorOf(status wire.Status, k *call) error {
	switch status {
	case wire.Failed:
		return &RemoteError{string(k.answer.assemble())}
	case wire.NotFound:
		return ErrNotFound
	case wire.TooLong:
		return fmt.Errorf("%w: the handler has run, but its reply is longer than this client's WithMaxMessage of %d", ErrTooLong, c.maxMessage)
	case wire.Busy:
		return fmt.Errorf("%w: a client may have %d streams open, and a listener %d that wait for Accept", ErrTooLong, wire.MaxStreams, maxBacklog)
	}
	return &RemoteError{"the handler panicked"}
}

// opened takes the answer that accepts a stream.
func (s *slot) opened(answer []byte) error {
	if len(answer) != wire.IDSize {
		return wire.ErrCorrupt
	}
	c, id := s.conn, binary.LittleEndian.Uint16(answer)
	if id >= wire.MaxStreams || c.streams[id] != nil {
		return wire.ErrCorrupt
	}
	opened := c.newStream(id)
	if k := s.release(); k != nil {
		opened.name, k.stream = k.name, opened
		c.client.finish(k, nil)
	} else {
		opened.close()
	}
	c.client.admit()
	return nil
}

// retire leaves new calls to the next session, and with them those whose requests did not end within the first so many frames.
func (c *clientConn) retire(taken uint64) {
	client := c.client
	if client.current == c {
		client.current = nil
		close(c.retired)
		client.engine.Readied()
	}
	for _, s := range c.slots {
		if s.stage == unsent || s.stage == sending || s.stage == sent && s.lastFrame > taken {
			if k := s.release(); k != nil {
				client.submit(k)
			}
		}
	}
}

// fail ends all that uses the session.
func (c *clientConn) fail(err error) {
	for _, s := range c.slots {
		if s.stage == unused {
			continue
		}
		if k := s.release(); k != nil {
			c.client.finish(k, err)
		}
	}
	c.failStreams(err)
	c.cancel()
}

// Ended implements bml.Protocol.
func (c *clientConn) Ended(err error) {
	taken, known := c.link.Delivered()
	if !known {
		taken = c.sent
	}
	c.retire(taken)
	c.fail(interrupted(err))
	c.endFeeds()
	c.client.conns = without(c.client.conns, c)
}
