package ob1

import (
	"errors"

	"github.com/volley/volley/bml"
	"github.com/volley/volley/pml/base"
	"github.com/volley/volley/pml/ob1/wire"
)

// A message is ob1's part of one that has arrived.
type message struct {
	base.Message
	layer *Layer
	transfer
}

// A transfer is the state of a payload that comes after its message has matched.
type transfer struct {
	link     *link  // by which it was announced
	id       uint64 // in peer.receiving
	accepted bool
	timed    int // its length, if it has joined the link's fetchRun
	placed   int // bytes that have been given a place
	arrived  int // those of them that are there
}

// NewMessage implements base.Protocol.
func (l *Layer) NewMessage() *base.Message {
	m := &message{layer: l}
	m.Protocol = m
	return &m.Message
}

// Release implements base.MessageProtocol.
func (m *message) Release(bool) {
	if m.id != 0 {
		m.link.peer.receiving.Remove(m.id)
	}
	if m.timed > 0 {
		m.link.fetching.leave(m.timed)
	}
	m.transfer = transfer{}
	m.layer.Recycle(&m.Message)
}

// Fetch implements base.MessageProtocol.
func (m *message) Fetch() {
	p := m.link.peer
	if p.Ended != nil { // a claimed message outlives its sender, but its payload does not
		m.Receive.FailMatched(p.Ended)
		return
	}
	m.id = p.receiving.Add(m)
	p.fetches.Push(m)
	p.Schedule(bml.OB1)
}

// get reads the payload from the sender's memory if it can and that is quicker, and else asks for it.
func (m *message) get() {
	l, key, dst := m.link, m.Data, m.Receive.Wanted()
	readable := l.getter != nil && len(key) > 0
	if readable && l.slow != nil && l.slow.RingCompetes(dst, key) {
		m.timed = len(dst)
		readable = l.fetching.join(len(dst)) == rendezvous
	}
	if !readable || !l.getter.Get(dst, key, m) {
		m.askForData()
	}
}

func (m *message) askForData() {
	m.accepted = true
	m.link.peer.tell(wire.Header{Kind: wire.Accept, Length: len(m.Receive.Wanted()), Send: m.Send, Receive: m.id})
}

// Complete implements btl.Completion, for Get.
func (m *message) Complete(err error) {
	if err != nil {
		m.askForData()
		return
	}
	m.link.peer.Tell(base.Finish, m.Send)
	m.Receive.Filled()
}

var errStrayData = errors.New("data that fits no receive")

// place returns the message that a piece of data belongs to, and where in its receive's buffer the piece goes.
func (p *peer) place(h *wire.Header, size int) (*message, []byte, error) {
	m, known := p.receiving.Get(h.Receive)
	if !known || !m.accepted || size <= 0 || max(h.Offset, m.placed) > len(m.Receive.Wanted())-size {
		return nil, nil, errStrayData
	}
	m.placed += size
	return m, m.Receive.Buf[h.Offset : h.Offset+size], nil
}

func (m *message) pieceArrived(size int) {
	m.arrived += size
	if m.arrived == len(m.Receive.Wanted()) {
		m.link.noteCompletion()
		m.Receive.Filled()
	}
}
