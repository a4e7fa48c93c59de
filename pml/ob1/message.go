package ob1

import (
	"errors"
	"slices"

	"github.com/volley/volley/internal/core"
	"github.com/volley/volley/pml/base/match"
	"github.com/volley/volley/pml/ob1/wire"
)

// A message is one that has arrived, in whole or as an announcement, and has not been received.
type message struct {
	node    match.Node[*message]
	from    *link
	comm    *Comm // nil until the communicator exists
	context uint64
	kind    wire.Kind // Eager, Sync, Long or Announce
	length  int
	send    uint64 // its id at the sender, who waits for an answer; else 0
	data    []byte // the payload, or an announcement's key
}

func (m *message) status() core.Status {
	return core.Status{Source: int(m.node.Key.Source), Tag: int(m.node.Key.Tag), Len: m.length}
}

// arrive hands m to the earliest receive that fits, or keeps it.
func (m *message) arrive() {
	if m.comm == nil {
		m.meet(nil)
	} else {
		m.meet(m.comm.posted.Take(m.node.Key))
	}
}

// meet is arrive once the receive has been looked for.
func (m *message) meet(receive *match.Node[*recvOp]) {
	switch layer := m.from.peer.layer; {
	case receive != nil:
		m.refund()
		receive.Value.match(m)
	case layer.closed != nil || m.comm == nil && layer.early[m.context] == nil || m.comm != nil && m.comm.err != nil:
		m.refund()
		m.dismiss(m.refusal())
	default:
		m.keep()
	}
}

func (m *message) keep() {
	p := m.from.peer
	p.layer.direct.comm = nil // no later message may overtake this one
	if m.send != 0 {
		if p.unmatched == nil {
			p.unmatched = map[uint64]*message{}
		}
		p.unmatched[m.send] = m
	}
	c := m.comm
	if c == nil {
		e := p.layer.early[m.context]
		e.messages = append(e.messages, m)
		return
	}
	c.unexpected.Add(&m.node)
	if c.onUnexpected != nil {
		c.onUnexpected(m.status())
	}
	for !c.probes.Empty() {
		n := c.probes.Take(m.node.Key)
		if n == nil {
			break
		}
		n.Value.match(m)
	}
}

// dequeue undoes keep. From here on the sender cannot withdraw m.
func (m *message) dequeue() {
	p := m.from.peer
	if m.send != 0 {
		delete(p.unmatched, m.send)
	}
	if m.comm != nil {
		m.comm.unexpected.Remove(&m.node)
	} else {
		e := p.layer.early[m.context]
		e.messages = slices.DeleteFunc(e.messages, func(other *message) bool { return other == m })
	}
	m.refund()
}

func (m *message) refund() {
	if m.kind != wire.Announce {
		m.from.peer.refund(m.length)
	}
}

// drop discards a message that was kept.
func (m *message) drop() {
	m.dequeue()
	m.from.peer.layer.messages.put(m)
}

// discard drops a message that was kept, and lets its send complete.
func (m *message) discard() {
	m.dequeue()
	m.dismiss(m.refusal())
}

// refusal is the answer to a message that nobody will receive.
func (m *message) refusal() wire.Kind {
	if m.comm != nil && errors.Is(m.comm.err, core.ErrRevoked) {
		return wire.Revoked
	}
	return wire.Finish
}

// dismiss is the end of a message that needs no transfer. A closing process does not answer, so that
// the sender learns that nobody received it.
func (m *message) dismiss(answer wire.Kind) {
	p := m.from.peer
	if m.send != 0 && p.layer.closed == nil {
		p.tell(wire.Header{Kind: answer, Send: m.send})
	}
	p.layer.messages.put(m)
}
