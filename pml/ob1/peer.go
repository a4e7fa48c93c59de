package ob1

import (
	"cmp"

	"github.com/volley/volley/bml"
	"github.com/volley/volley/btl"
	"github.com/volley/volley/internal/core"
	"github.com/volley/volley/internal/sys/race"
	"github.com/volley/volley/pml/base"
	"github.com/volley/volley/pml/ob1/wire"
)

// A peer is ob1's session with one process.
type peer struct {
	base.Peer
	layer *Layer

	// Set while there is a route.
	primary      btl.Link // carries the first frame of every message, and so keeps them in order
	batches      bool
	mostGathered int // of a burst; a power of two
	getter       btl.Getter
	maxFrame     int

	out *btl.Rings // primary's, if it has them; it is set once

	in       *btl.Rings // of the first link that has them
	partials int        // links that are in the middle of a Long message
	burst    burst
	tuners   *tuners

	// Work that waits for room, besides the backlog.
	controls core.Queue[wire.Header]
	fetches  core.Queue[*message]
	accepted core.Queue[*sendOp]

	receiving core.Slots[*message] // those that have matched, and whose payload is yet to come
}

// NewSession implements bml.Client.
func (l *Layer) NewSession(raw *bml.Peer) bml.Session {
	p := &peer{layer: l}
	l.AddPeer(&p.Peer, p, raw)
	return p
}

// Linked implements bml.Session.
func (p *peer) Linked(raw *bml.Link) btl.Sink {
	l := &link{peer: p, rings: ringsOf(raw.Link)}
	l.getter, _ = raw.Link.(btl.Getter)
	l.slow, _ = raw.Link.(btl.SlowGetter)
	p.Receivable, p.in = true, cmp.Or(p.in, l.rings)
	return l
}

func ringsOf(link btl.Link) *btl.Rings {
	if l, ok := link.(btl.RingLink); ok {
		return l.Rings()
	}
	return nil
}

// Changed implements bml.Session.
func (p *peer) Changed() {
	if p.Err() == nil {
		if len(p.Route) > 0 && p.primary == nil && p.layer.Closed == nil {
			p.useRoute()
		}
		return
	}
	p.reclaim()
	p.primary, p.batches, p.getter, p.Eager = nil, false, nil, -1
	p.FailQueued()
	if len(p.Links) > 0 { // which may still have buffers, and messages
		return
	}
	p.Receivable = false
	p.FailAnnounced()
	for m := range p.receiving.All() {
		m.Receive.FailMatched(p.SendErr())
	}
	p.controls, p.fetches, p.accepted = core.Queue[wire.Header]{}, core.Queue[*message]{}, core.Queue[*sendOp]{}
	p.layer.PeerLost(p.Peer.Peer)
}

func (p *peer) useRoute() {
	first := p.Route[0]
	p.primary, p.maxFrame, p.out = first.Link, first.Limits.MaxFrame, ringsOf(first.Link)
	_, p.batches = first.Link.(btl.Batcher)
	p.mostGathered = mostGathered
	if first.Limits.Packed > 0 {
		p.mostGathered = mostPacked
	}
	p.getter, _ = first.Link.(btl.Getter)
	p.Granted = base.GreetedBudget(p.Greeting)
	p.Credit = p.Granted
	p.Eager = max(0, min(first.Limits.Eager, p.maxFrame-wire.SyncSize, p.Granted/4))
	p.Schedule(bml.OB1)
	p.FinishWarming()
}

// Advance implements bml.Session.
func (p *peer) Advance() (work int, more bool) {
	for ; p.fetches.Len() > 0; work++ {
		p.fetches.Pop().get()
	}
	for ; p.controls.Len() > 0 && p.SendControl(p.controls.At(0).Append(p.layer.header[:0]), nil) != nil; work++ {
		p.controls.Pop()
	}
	if p.primary != nil {
		work += p.sendBacklog()
	}
	// Bulk data would take the room that the smaller frames wait for.
	if !p.Owes() && !p.Scheduled(bml.Notices) {
		work += p.sendAccepted()
	}
	return work, p.controls.Len()+p.fetches.Len()+p.accepted.Len() > 0 || !p.Backlog.Empty() && p.primary != nil
}

// Owes implements bml.Session.
func (p *peer) Owes() bool { return p.controls.Len() > 0 || !p.Backlog.Empty() }

// Reach implements base.PeerProtocol.
func (p *peer) Reach() { p.Connect() }

// SendQueued implements base.PeerProtocol.
func (p *peer) SendQueued() { p.Flush() }

var kindOf = [...]wire.Kind{base.Finish: wire.Finish, base.Withdraw: wire.Withdraw, base.Withdrawn: wire.Withdrawn, base.Revoked: wire.Revoked}

// Tell implements base.PeerProtocol.
func (p *peer) Tell(control base.Control, send uint64) {
	p.tell(wire.Header{Kind: kindOf[control], Send: send})
}

// ReturnCredit implements base.PeerProtocol.
func (p *peer) ReturnCredit(amount int) { p.tell(wire.Header{Kind: wire.Credit, Length: amount}) }

// answerSync follows the match of a message that has come whole, and has the given id.
func (p *peer) answerSync(send uint64) {
	if send != 0 {
		p.tell(wire.Header{Kind: wire.Finish, Send: send})
	}
}

// tell sends or queues a control frame. It is never dropped while the peer has a link. Only Withdraw has to follow
// another frame, and whoever sends that has a route.
func (p *peer) tell(h wire.Header) {
	if !p.Writable() {
		return
	}
	if p.controls.Len() > 0 || !p.writeToRing(&h) {
		p.controls.Push(h)
		p.Schedule(bml.OB1)
	}
}

func (p *peer) send(link btl.Link, header, payload []byte) bool {
	race.Send(p.Name)
	return link.Send(header, payload)
}
