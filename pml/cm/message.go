package cm

import (
	"errors"

	"github.com/volley/volley/internal/core"
	"github.com/volley/volley/pml/base/match"
	"github.com/volley/volley/pml/cm/wire"
)

// A message is one that has arrived, in whole or as an announcement, and has not been received.
type message struct {
	node match.Node[*message]
	messageState
}

type messageState struct {
	from    *peer
	channel int
	route   *route                      // nil until the communicator exists
	queue   *match.Unexpected[*message] // where it is kept
	kind    wire.Kind
	length  int
	send    uint64 // its id at the sender
	data    []byte // the payload, unless it is announced
	fetch
}

func (p *peer) newMessage(h wire.Header, payload []byte) *message {
	l := p.layer
	m := pop(&l.spareMessages)
	if m == nil {
		m = &message{}
		m.node.Value = m
	}
	switch m.from, m.kind, m.length, m.send = p, h.Kind, h.Length, h.Send; h.Kind {
	case wire.Plain, wire.Sync:
		m.data = l.copyOf(payload)
	case wire.Copy:
		m.data = l.buffer(h.Length)
		m.startFetch(m.data)
	}
	return m
}

func (m *message) free() {
	l := m.from.layer
	l.recycle(m.data)
	m.messageState = messageState{}
	spare(&l.spareMessages, m)
}

func (m *message) status() core.Status {
	return core.Status{Source: int(m.node.Key.Source), Tag: int(m.node.Key.Tag), Len: m.length}
}

// awaited reports whether the sender waits to hear that the message has matched.
func (m *message) awaited() bool { return m.kind == wire.Sync || m.kind == wire.Announce }

func (m *message) keep(queue *match.Unexpected[*message]) {
	m.queue = queue
	queue.Add(&m.node)
	if p := m.from; m.awaited() {
		if p.unmatched == nil {
			p.unmatched = map[uint64]*message{}
		}
		p.unmatched[m.send] = m
	}
}

// dequeue undoes keep. From here on the sender cannot withdraw m.
func (m *message) dequeue() {
	m.queue.Remove(&m.node)
	if m.queue = nil; m.awaited() {
		delete(m.from.unmatched, m.send)
	}
	m.refund()
}

func (m *message) refund() {
	if m.kind != wire.Announce {
		m.from.refund(m.length)
	}
}

// receiveWith moves the payload, now or once it is here.
func (m *message) receiveWith(op *recvOp) {
	wanted := op.buf[:min(len(op.buf), m.length)]
	switch {
	case m.lost != nil:
		op.failMatched(m.lost)
	case m.kind == wire.Announce && len(wanted) > 0:
		m.receive = op
		m.startFetch(wanted)
	case m.rest != nil:
		m.receive = op
	default:
		copy(wanted, m.data)
		m.dismiss(wire.Finish)
		op.filled()
	}
}

// discard drops a message that was kept, and lets its send complete.
func (m *message) discard() {
	m.dequeue()
	m.refuse()
}

// refuse is the end of a message that nobody will receive.
func (m *message) refuse() {
	switch r := m.route; {
	case r == nil:
		m.from.release(m.channel)
	case errors.Is(r.comm.err, core.ErrRevoked):
		m.dismiss(wire.Revoked)
		return
	}
	m.dismiss(wire.Finish)
}

// dismiss is the end of a message. A closing process does not answer, so that the sender learns that
// nobody received it.
func (m *message) dismiss(answer wire.Kind) {
	if p := m.from; m.awaited() && p.layer.closed == nil {
		p.tell(wire.Header{Kind: answer, Send: m.send})
		p.unflushed = true
	}
	if m.unwanted = true; m.rest == nil {
		m.free()
	}
}
