package bml

import (
	"fmt"

	"github.com/volley/volley/btl"
	"github.com/volley/volley/internal/core"
	"github.com/volley/volley/internal/sys/race"
)

// Datagrams is a client that carries byte strings of any length up to a limit, in order, and with no flow
// control. It splits each into frames of this form:
//
//	0             1
//	| mark | last | part...
type Datagrams struct {
	bml     *BML
	mark    Mark
	limit   int
	deliver func(from *Peer, datagram []byte) error
	header  [1]byte // scratch, so that it does not escape to the heap
}

const lastPart = 1

// NewDatagrams registers the client. deliver takes over each datagram, by the rules of [btl.Sink].
func NewDatagrams(b *BML, mark Mark, limit int, deliver func(from *Peer, datagram []byte) error) *Datagrams {
	d := &Datagrams{bml: b, mark: mark, limit: limit, deliver: deliver}
	b.Register(mark, d)
	return d
}

// Send takes over a datagram, connects if it must, and never waits. The datagram arrives after every frame that the
// route's first link has taken. It is dropped if this process has stopped, or the peer is unknown, unreachable,
// gone or parting.
func (d *Datagrams) Send(name core.Name, datagram []byte) {
	if d.bml.stopped != nil || !d.bml.Directory.Knows(name) {
		return
	}
	p := d.bml.Peer(name)
	if p.Err() != nil || p.parting {
		return
	}
	p.sessions[d.mark.index()].(*datagramQueue).Push(datagram)
	p.Schedule(d.mark)
	if len(p.Links) == 0 {
		p.Connect()
	}
	p.Flush()
}

// NewSession implements Client.
func (d *Datagrams) NewSession(p *Peer) Session { return &datagramQueue{client: d, peer: p} }

// Stop implements Client. What is queued still leaves.
func (*Datagrams) Stop(error) {}

type datagramQueue struct {
	core.Queue[[]byte]
	client *Datagrams
	peer   *Peer
	link   *Link // has taken a part of the first datagram, and so must take the rest
}

func (q *datagramQueue) Linked(*Link) btl.Sink { return &datagramSink{client: q.client, peer: q.peer} }
func (q *datagramQueue) Owes() bool            { return q.Len() > 0 }
func (*datagramQueue) Forget()                 {}

func (q *datagramQueue) Changed() {
	if q.peer.Err() != nil && len(q.peer.Links) == 0 {
		q.Queue, q.link = core.Queue[[]byte]{}, nil
	}
}

func (q *datagramQueue) Advance() (frames int, more bool) {
	header := q.client.header[:]
	for ; q.Len() > 0; frames++ {
		rest := q.At(0)
		part := (*rest)[:min(len(*rest), btl.MinFrame-len(header))]
		last := len(part) == len(*rest)
		header[0] = byte(q.client.mark)
		if last {
			header[0] |= lastPart
		}
		if !q.send(header, part) {
			break
		}
		*rest = (*rest)[len(part):]
		if last {
			q.link = nil
			q.Pop()
		}
	}
	return frames, q.Len() > 0
}

func (q *datagramQueue) send(header, part []byte) bool {
	if q.link != nil {
		race.Send(q.peer.Name)
		return q.link.Send(header, part)
	}
	q.link = q.peer.SendControl(header, part)
	return q.link != nil
}

type datagramSink struct {
	FramesOnly
	client *Datagrams
	peer   *Peer
	parts  []byte
}

func (s *datagramSink) Deliver(frame []byte) error {
	d, part := s.client, frame[1:]
	switch {
	case d.bml.stopped != nil:
		return nil
	case frame[0]&^lastPart != byte(d.mark):
		return errNoClient
	case len(s.parts)+len(part) > d.limit:
		return fmt.Errorf("a control message of more than %d bytes", d.limit)
	}
	s.parts = append(s.parts, part...)
	if frame[0]&lastPart == 0 {
		return nil
	}
	whole := s.parts
	s.parts = nil
	return d.deliver(s.peer, whole)
}
