package service

import (
	"encoding/binary"
	"slices"

	"github.com/volley/volley/service/internal/wire"
)

// A serverCall is a request, from its first frame until the last of its answer. While its handler runs, the worker owns its
// request and its reply.
type serverCall struct {
	inOutbox
	conn   *serverConn
	id     uint16
	method *method      // nil if there is none, and once the call has been counted
	ctx    *callContext // nil if the caller cannot give up

	length, missing int // of the request
	request         arrival
	running         bool
	abandoned       bool

	answered, begun bool // the answer is known; its first frame has left
	status          wire.Status
	rest            []byte // of the answer
	weight          int    // the memory that it holds

	// A short message goes in memory that stays with the serverCall, and any other in a buffer.
	shortRequest, shortReply []byte
	longRequest, longReply   *buffer
}

func (c *serverConn) newCall(id uint16, length int) (k *serverCall) {
	if s := c.server; len(s.spare) > 0 {
		k, s.spare = s.spare[len(s.spare)-1], s.spare[:len(s.spare)-1]
	} else {
		k = new(serverCall)
	}
	k.conn, k.id, k.length, k.missing = c, id, length, length
	c.calls++
	c.held += costOf(length)
	return k
}

// expect prepares for the request of a method, which may be nil.
func (k *serverCall) expect(m *method) {
	k.method = m
	if m == nil {
		return
	}
	m.stats.Pending++
	if k.length <= wire.Short {
		k.shortRequest = slices.Grow(k.shortRequest, k.length)
		k.request.expect(k.shortRequest, k.length)
	} else {
		k.longRequest = spareBuffer(k.length)
		k.request.expect(k.longRequest.room(), k.length)
	}
}

func (k *serverCall) takePiece(piece []byte) error {
	if len(piece) > k.missing {
		return wire.ErrCorrupt
	}
	k.missing -= len(piece)
	if k.method != nil {
		k.request.add(piece)
	}
	switch c := k.conn; {
	case k.missing > 0:
	case k.method == nil:
		k.refuse(wire.NotFound)
	default:
		c.waiting.Push(k)
		c.server.workers.offer(c)
	}
	return nil
}

// open answers a request for a stream. l may be nil.
func (k *serverCall) open(l *streamListener) {
	c := k.conn
	switch {
	case l == nil:
		k.refuse(wire.NotFound)
	case len(c.streams) == wire.MaxStreams || l.backlog.Len() == maxBacklog:
		k.refuse(wire.Busy)
	default:
		s := c.newStream(freeID(c.streams, &c.nextStream, wire.MaxStreams))
		k.shortReply = slices.Grow(k.shortReply, wire.IDSize)
		k.answer(wire.OK, binary.LittleEndian.AppendUint16(k.shortReply, s.id))
		c.queue(k)
		l.add(s)
	}
}

// abandon takes the caller's Cancel.
func (k *serverCall) abandon(cause error) {
	k.abandoned = true
	if k.ctx != nil {
		k.ctx.end(cause)
		k.conn.end.engine.Readied()
	}
	if k.missing > 0 {
		k.missing = 0
		k.refuse(wire.Unstarted)
	}
}

// handle runs without the lock. expected is the likely length of the reply.
func (k *serverCall) handle(expected int) (status wire.Status, answer []byte) {
	ctx := k.conn.ctx
	if k.ctx != nil {
		ctx = k.ctx
		if ctx.Err() != nil {
			return wire.Unstarted, nil
		}
	}
	if k.longRequest == nil && k.request.spilled != nil {
		k.longRequest = newBuffer(k.length)
		k.request.bytes = k.longRequest.room()
	}
	room := k.roomForReply(expected)
	reply, err := k.method.handler(ctx, slices.Clip(k.request.assemble()), room)
	switch {
	case err != nil:
		text := err.Error()
		return wire.Failed, []byte(text[:min(len(text), wire.MaxError)])
	case len(reply) > k.conn.peerLimit:
		return wire.TooLong, nil
	case len(reply) > max(cap(room), wire.Short):
		// What the handler has returned may be memory of its own, so the next reply gets other memory.
		newBuffer(len(reply)).release()
	}
	return wire.OK, reply
}

func (k *serverCall) roomForReply(expected int) []byte {
	if expected > wire.Short {
		k.longReply = spareBuffer(expected)
		return k.longReply.room()
	}
	k.shortReply = slices.Grow(k.shortReply, expected)
	return k.shortReply
}

// refuse answers with a status alone. It may be called from a sink.
func (k *serverCall) refuse(status wire.Status) {
	k.answer(status, nil)
	k.conn.queue(k)
}

// answer leaves it to the caller to send or queue k.
func (k *serverCall) answer(status wire.Status, answer []byte) {
	k.count(len(answer), status != wire.OK)
	k.answered, k.status, k.rest, k.weight = true, status, answer, max(len(answer), cap(k.longReply.room()))
	k.conn.backlog++
	k.conn.backlogBytes += k.weight
}

func (k *serverCall) count(reply int, failed bool) {
	if k.method != nil {
		k.method.stats.Count(k.length, reply, failed)
		k.method = nil
	}
}

func (k *serverCall) hasFrames() bool { return k.answered }

func (k *serverCall) sendNext() (sent bool) {
	if !k.answered {
		return false
	}
	h := wire.Header{Kind: wire.More, ID: k.id}
	if !k.begun {
		h = wire.Header{Kind: wire.Answer, Detail: uint8(k.status), ID: k.id, Number: uint32(len(k.rest))}
	}
	c := k.conn
	k.rest, sent = c.sendFrame(c.encode(h), k.rest)
	k.begun = k.begun || sent
	if sent && len(k.rest) == 0 {
		k.release()
		if c.waiting.Len() > 0 {
			c.server.workers.offer(c)
		}
	}
	return sent
}

// release frees the call's ID and memory. If k is in the outbox, it leaves that before it can be used again.
func (k *serverCall) release() {
	c, s := k.conn, k.conn.server
	k.count(0, true)
	c.ids[k.id].call = nil
	c.calls--
	c.held -= costOf(k.length)
	if k.answered {
		c.backlog--
		c.backlogBytes -= k.weight
	}
	k.longRequest.release()
	k.longReply.release()
	*k = serverCall{shortRequest: k.shortRequest, shortReply: k.shortReply}
	if len(s.spare) < wire.MaxCalls {
		s.spare = append(s.spare, k)
	}
}
