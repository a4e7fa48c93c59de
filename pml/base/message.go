package base

import (
	"errors"
	"fmt"

	"github.com/volley/volley/internal/core"
	"github.com/volley/volley/internal/sys/cacheline"
	"github.com/volley/volley/pml/base/match"
)

// A MessageProtocol is a layer's part of a message.
type MessageProtocol interface {
	// Fetch moves a payload that is not Here into Receive's buffer. Now or later, it calls Filled or FailMatched on that.
	Fetch()
	// Release is the end of the message. Now or later, it calls [Layer.Recycle]. refused says that nobody wanted it.
	Release(refused bool)
}

// A Location says where a message's payload is.
type Location uint8

// The locations. Only a message whose payload is AtSender has taken no credit.
const (
	Here     Location = iota // in Data, by the time that the message Arrives
	OnItsWay                 // it goes on coming into Data after that
	AtSender                 // the message was only announced
)

// An Envelope is what a receiver knows of a message when it starts to arrive.
type Envelope struct {
	From        *Peer
	Comm        *Comm // nil while there is no such communicator
	Context     uint64
	Source, Tag int
	Length      int
	Send        uint64 // its id at a sender who waits for an answer; else 0
	Payload     Location
}

// A Message is one that has arrived, in whole or in part, and has not been received.
type Message struct {
	Envelope
	Data     []byte
	Receive  *Recv // has matched it, and waits for its payload
	Protocol MessageProtocol

	node  match.Node[*Message]
	queue *match.Unexpected[*Message] // where it is kept
}

// Status describes the message to a receiver.
func (e *Envelope) Status() core.Status {
	return core.Status{Source: e.Source, Tag: e.Tag, Len: e.Length}
}

// Key is what receives are matched with.
func (e *Envelope) Key() match.Key { return match.Key{Source: int32(e.Source), Tag: int32(e.Tag)} }

// Admit checks a message that starts to arrive from p, and takes its credit.
func (p *Peer) Admit(e *Envelope) error {
	if e.Send != 0 && p.unmatched[e.Send] != nil {
		return fmt.Errorf("a message with the id %#x, which is not free", e.Send)
	}
	if e.Payload == AtSender {
		return nil
	}
	return p.Charge(e.Length)
}

// Match takes the earliest receive that fits out of Posted, or returns nil.
func (e *Envelope) Match() *Recv {
	if e.Comm != nil {
		if n := e.Comm.Posted.Take(e.Key()); n != nil {
			return n.Value
		}
	}
	return nil
}

// Arrive hands m to the receive that it has matched. If that is nil, it keeps m, unless nobody can receive it.
func (m *Message) Arrive(op *Recv) {
	l, c := m.From.layer, m.Comm
	switch {
	case op != nil:
		m.Refund()
		op.match(m)
	case l.Closed == nil && c != nil && c.Err == nil:
		m.enqueue(&c.Unexpected)
		if c.onUnexpected != nil {
			c.onUnexpected(m.Status())
		}
		for !c.Probes.Empty() {
			n := c.Probes.Take(m.Key())
			if n == nil {
				break
			}
			n.Value.match(m)
		}
	case l.Closed == nil && c == nil && l.expected[m.Context] != nil:
		m.enqueue(&l.expected[m.Context].messages)
	default:
		m.Refund()
		m.refuse()
	}
}

func (m *Message) enqueue(queue *match.Unexpected[*Message]) {
	if !m.Kept() && m.Payload != AtSender { // one that came before its communicator only changes queues
		m.From.layer.unexpectedBytes += m.Length
	}
	m.queue, m.node.Key = queue, m.Key()
	queue.Add(&m.node)
	if p := m.From; m.Send != 0 {
		if p.unmatched == nil {
			p.unmatched = map[uint64]*Message{}
		}
		p.unmatched[m.Send] = m
	}
}

// dequeue undoes enqueue. From here on the sender cannot withdraw m.
func (m *Message) dequeue() {
	m.queue.Remove(&m.node)
	m.queue = nil
	if m.Payload != AtSender {
		m.From.layer.unexpectedBytes -= m.Length
	}
	if m.Send != 0 {
		delete(m.From.unmatched, m.Send)
	}
	m.Refund()
}

// CopyOut receives a message that is kept, with no operation. It does nothing unless the payload is Here, and fits.
func (m *Message) CopyOut(buf []byte) (status core.Status, ok bool) {
	if m.Payload != Here || m.Length > len(buf) {
		return core.Status{}, false
	}
	from, status := m.From, m.Status()
	m.dequeue()
	cacheline.Copy(buf, m.Data)
	m.answer(Finish)
	m.Protocol.Release(false)
	from.Protocol.SendQueued()
	return status, true
}

// Kept reports whether the message waits for a receive.
func (m *Message) Kept() bool { return m.queue != nil }

// Refund returns the message's credit.
func (m *Message) Refund() {
	if m.Payload != AtSender {
		m.From.Refund(m.Length)
	}
}

// Discard drops a message that is kept, and lets its send complete.
func (m *Message) Discard() {
	m.dequeue()
	m.refuse()
}

func (m *Message) refuse() {
	if m.Comm != nil && errors.Is(m.Comm.Err, core.ErrRevoked) {
		m.answer(Revoked)
	} else {
		m.answer(Finish)
	}
	m.Protocol.Release(true)
}

// answer says nothing for a closing process, so that the sender learns that nobody received the message.
func (m *Message) answer(control Control) {
	if m.Send != 0 && m.From.layer.Closed == nil {
		m.From.Protocol.Tell(control, m.Send)
	}
}

// WithdrawMessage acts on the peer's Withdraw. If the message has matched, its answer is on the way.
func (p *Peer) WithdrawMessage(send uint64) {
	if m := p.unmatched[send]; m != nil {
		m.dequeue()
		m.answer(Withdrawn)
		m.Protocol.Release(false)
	}
}

// Supply takes the payload of an announced message, which the peer has found credit for since. The message goes on as if it had
// come whole, and its send completes. If it has matched or been dropped meanwhile, its answer is on the way, and the payload
// is not needed.
func (p *Peer) Supply(send uint64, payload []byte) error {
	if err := p.Charge(len(payload)); err != nil {
		return err
	}
	m := p.unmatched[send]
	if m == nil {
		p.Refund(len(payload))
		return nil
	}
	if m.Payload != AtSender || m.Length != len(payload) {
		return errors.New("a payload that does not fit its announcement")
	}
	spare := p.layer.CopyOf(payload)
	m.Data, spare.Data = spare.Data, m.Data
	p.layer.Recycle(spare)
	m.answer(Finish)
	delete(p.unmatched, send)
	m.Payload, m.Send = Here, 0
	p.layer.unexpectedBytes += m.Length
	return nil
}
