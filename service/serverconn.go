package service

import (
	"context"
	"errors"

	"github.com/volley/volley/btl"
	"github.com/volley/volley/internal/core"
	"github.com/volley/volley/service/internal/wire"
)

// A serverConn is a server's end of a session. It trusts nothing that the client sends.
type serverConn struct {
	conn
	server  *Server
	session wire.ID
	values  context.Context // has those of its handlers' contexts, and never ends

	ids      []callID
	calls    int // that have an ID
	held     int // of the window
	received uint64
	recent   *method // saves a look-up

	waiting core.Queue[*serverCall] // for a worker
	listed  bool                    // it is in the workers' queue
	running int

	subscribers map[uint16]*subscriber
	stager      *subscriber // whose run is staged
	staged      byteQueue

	backlog, backlogBytes int // answers that have yet to be sent, and the memory that they hold
	stopped               bool
	settled               bool // the client had all its answers when it was told to go away
}

type callID struct {
	call      *serverCall // nil while it is free
	mayCancel bool        // a Cancel can cross the answer, but only one
}

// Deliver implements bml.Protocol.
func (c *serverConn) Deliver(frame []byte) error {
	c.received++
	h, bytes := wire.Parse(frame)
	switch {
	case c.stopped:
		return nil
	case h.Kind == wire.Call || h.Kind == wire.Open:
		return c.takeRequest(h, bytes)
	case h.Kind == wire.More:
		return c.takeMore(h, bytes)
	case h.Kind == wire.Cancel:
		return c.takeCancel(h)
	case h.Kind >= wire.Subscribe:
		return c.deliverToSubscriber(h, bytes)
	}
	return c.deliverToStream(h, bytes)
}

func (c *serverConn) takeRequest(h wire.Header, rest []byte) error {
	s, length := c.server, int(h.Number)
	if s.phase != serving {
		return nil
	}
	deadline, name, piece, ok := h.ParseRequest(rest)
	if !ok || h.ID >= wire.MaxCalls || length > s.maxMessage || c.held+costOf(length) > s.window || h.Kind == wire.Open && length > 0 {
		return wire.ErrCorrupt
	}
	for int(h.ID) >= len(c.ids) {
		c.ids = append(c.ids, callID{})
	}
	if c.ids[h.ID].call != nil {
		return wire.ErrCorrupt
	}
	k := c.newCall(h.ID, length)
	c.ids[h.ID] = callID{k, deadline != wire.Never}
	if h.Kind == wire.Open {
		k.open(s.streams[string(name)])
		return nil
	}
	if c.recent == nil || c.recent.name != string(name) {
		c.recent = s.methods[string(name)]
	}
	if deadline != wire.Never {
		k.ctx = &callContext{values: c.values, deadline: c.decodeDeadline(deadline)}
	}
	k.expect(c.recent)
	return k.takePiece(piece)
}

func (c *serverConn) takeMore(h wire.Header, piece []byte) error {
	switch {
	case c.server.phase != serving:
		return nil
	case int(h.ID) >= len(c.ids) || c.ids[h.ID].call == nil || c.ids[h.ID].call.missing == 0 || len(piece) == 0:
		return wire.ErrCorrupt
	}
	return c.ids[h.ID].call.takePiece(piece)
}

func (c *serverConn) takeCancel(h wire.Header) error {
	switch known := int(h.ID) < len(c.ids) && c.ids[h.ID].mayCancel; {
	case !known && c.server.phase == serving:
		return wire.ErrCorrupt
	case !known: // it is for a request that came too late
		return nil
	}
	id, cause := &c.ids[h.ID], context.Canceled
	id.mayCancel = false
	if h.Detail == wire.Expired {
		cause = context.DeadlineExceeded
	}
	if id.call != nil {
		id.call.abandon(cause)
	}
	return nil
}

// mostBacklog is how many bytes of answers may wait for a client, unless they are a single one, before its next calls wait too.
const mostBacklog = 16 << 20

func (c *serverConn) isRunnable() bool {
	return c.waiting.Len() > 0 && (c.backlogBytes <= mostBacklog || c.backlog == 1)
}

// goAway hands back all that has not started.
func (c *serverConn) goAway() {
	if c.stopped {
		return
	}
	c.settled = c.calls == 0 && len(c.streams) == 0 && len(c.subscribers) == 0 && c.link.Acknowledged()
	c.queue(&goAway{conn: c, taken: uint32(c.received)})
	for _, id := range c.ids {
		if k := id.call; k != nil && k.missing > 0 {
			k.release()
		}
	}
	for c.waiting.Len() > 0 {
		c.waiting.Pop().refuse(wire.Unstarted)
	}
}

type goAway struct {
	inOutbox
	conn  *serverConn
	taken uint32
	sent  bool
}

func (g *goAway) hasFrames() bool { return !g.sent }

func (g *goAway) sendNext() bool {
	if g.sent {
		return false
	}
	g.sent = g.conn.say(wire.Header{Kind: wire.GoAway, Number: g.taken})
	return g.sent
}

// stop ends the handlers' contexts, and the streams. Only what is in the outbox still leaves.
func (c *serverConn) stop(err error) {
	c.stopped = true
	c.cancel()
	for _, id := range c.ids {
		if k := id.call; k != nil && k.ctx != nil {
			k.ctx.end(context.Canceled)
		}
	}
	c.failStreams(err)
	c.end.engine.Readied()
}

// Ended implements bml.Protocol.
func (c *serverConn) Ended(err error) {
	if err != nil {
		c.end.links.Logger.Debug("volley: a client's connection has broken", "client", c.peer, "error", err)
	}
	c.stop(interrupted(err))
	released := err == nil && c.server.phase != closed || errors.Is(err, btl.ErrGone) // the client has closed, or is dead
	for _, s := range c.subscribers {
		s.leave(!released)
	}
	c.waiting, c.outbox = core.Queue[*serverCall]{}, core.Queue[sender]{}
	for _, id := range c.ids {
		if k := id.call; k != nil && !k.running {
			k.release()
		}
	}
	c.forgetIfIdle()
	if s := c.server; s.phase == closed && !s.isLinked() {
		s.settled.broadcast(s.engine)
	}
}

func (c *serverConn) forgetIfIdle() {
	if c.running == 0 && c.link.Ended() {
		delete(c.server.conns, c.session)
	}
}
