package ob1

import (
	"cmp"

	"github.com/volley/volley/bml"
	"github.com/volley/volley/btl"
	"github.com/volley/volley/internal/core"
	"github.com/volley/volley/internal/sys/race"
	"github.com/volley/volley/pml/ob1/wire"
)

// A peer is all that ob1 holds for one other process, on every communicator.
type peer struct {
	*bml.Peer
	layer *Layer

	// Set while there is a route.
	primary  btl.Link // carries the first frame of every message, and so keeps them in order
	batcher  btl.Batcher
	getter   btl.Getter
	outlet   *btl.Rings // primary's, if it has one
	maxFrame int
	eager    int // the longest eager payload; negative while nothing can be sent

	receivable bool       // a receive may wait for this peer without more ado
	inlet      *btl.Rings // of the first link that has one
	partials   int        // links that are in the middle of a Long message
	account    account
	burst      burst
	contests   *contests

	// Work that waits for a route or for room. listed says that the peer is in layer.busy.
	listed   bool
	controls core.Queue[wire.Header]
	notices  outbox
	fetches  core.Queue[*recvOp]
	backlog  sendList // sends whose first frame has not gone
	accepted core.Queue[*sendOp]

	sends     core.Slots[*sendOp] // announced or synchronous, and not finished
	receives  core.Slots[*recvOp] // matched, and not yet filled
	unmatched map[uint64]*message // by the id of its send: what the peer may withdraw
	warming   []*warmOp
	shut      bool // its links have been told to shut down
	parting   bool // one of the two has asked to end the links
	dismissed bool // it was the peer
	buried    bool
	riding    bool // the rider has work for it

	fate             core.Fate
	declared, blamed bool // see Fail and Blame
}

func (l *Layer) peer(name core.Name) *peer {
	p := l.peers[name]
	if p == nil {
		p = &peer{Peer: l.bml.Peer(name), layer: l, eager: -1}
		l.peers[name] = p
	}
	return p
}

// sendErr says why nothing can be sent to p, or is nil.
func (p *peer) sendErr() error {
	return cmp.Or(p.layer.closed, p.Err())
}

// recvErr says why nothing more will come from p, or is nil.
func (p *peer) recvErr() error {
	if (len(p.Links) > 0 || p.Connecting()) && p.layer.closed == nil {
		return nil
	}
	return p.sendErr()
}

// changed acts on news from the BML.
func (p *peer) changed() {
	if len(p.Route) > 0 && p.primary == nil && p.layer.closed == nil {
		p.route()
	}
	failed := p.updateFate()
	if p.Err() != nil {
		p.primary, p.batcher, p.getter, p.outlet, p.eager = nil, nil, nil, nil, -1
		for p.backlog.first != nil {
			p.backlog.pop().fail(p.sendErr())
		}
	}
	if p.Err() != nil && len(p.Links) == 0 && !p.buried {
		p.receivable, p.buried = false, p.Ended != nil
		p.failTransfers(p.sendErr())
		p.layer.forget(p)
	} else if failed {
		p.layer.forget(p)
	}
	if p.Route != nil || p.Err() != nil {
		p.finishWarming()
	}
}

func (p *peer) route() {
	first := p.Route[0]
	p.primary, p.maxFrame = first.Link, first.Limits.MaxFrame
	p.batcher, _ = first.Link.(btl.Batcher)
	p.getter, _ = first.Link.(btl.Getter)
	p.outlet = laneOf(first.Link)
	p.account.open(p.Greeting)
	p.eager = max(0, min(first.Limits.Eager, p.maxFrame-wire.SyncSize, p.account.granted/4))
	p.schedule()
}

func laneOf(link btl.Link) *btl.Rings {
	if l, ok := link.(btl.RingLink); ok {
		return l.Rings()
	}
	return nil
}

// failTransfers needs every link to have ended, so that no buffer is still lent.
func (p *peer) failTransfers(err error) {
	for op := range p.sends.All() {
		op.fail(err)
	}
	for op := range p.receives.All() {
		op.cutShort(err)
	}
	p.controls, p.fetches, p.accepted = core.Queue[wire.Header]{}, core.Queue[*recvOp]{}, core.Queue[*sendOp]{}
	p.notices = outbox{}
	for _, m := range p.unmatched {
		if m.kind == wire.Announce { // its payload is lost
			m.drop()
		}
	}
}

// schedule sees that the next poll advances p.
func (p *peer) schedule() {
	if !p.listed {
		p.listed, p.layer.busy = true, append(p.layer.busy, p)
	}
}

func (p *peer) hasWork() bool {
	return p.controls.Len()+p.notices.Len()+p.fetches.Len()+p.accepted.Len() > 0 || p.backlog.first != nil && p.primary != nil || p.riding
}

// tell queues a control frame. It is never dropped while the peer has a link.
func (p *peer) tell(h wire.Header) {
	if len(p.Links) > 0 && !p.shut {
		p.controls.Push(h)
		p.schedule()
	}
}

// advance does the queued work that there is room for.
func (p *peer) advance() (work int) {
	batcher := p.batcher
	if batcher != nil {
		batcher.Hold()
	}
	for ; p.fetches.Len() > 0; work++ {
		p.fetches.Pop().fetch()
	}
	work += p.sendControls() + p.sendNotices()
	if p.primary != nil {
		work += p.sendBacklog()
	}
	// Bulk data would take the room that the smaller frames wait for.
	if p.controls.Len()+p.notices.Len() == 0 && p.backlog.first == nil {
		work += p.sendAccepted()
	}
	if p.riding {
		work += p.advanceRider()
	}
	if batcher != nil {
		batcher.Flush()
	}
	if p.layer.closed != nil || p.dismissed {
		work += p.shutDownIfFlushed()
	}
	return work
}

// advanceNow is for callers outside a poll, who have queued work that should not wait for one.
func (p *peer) advanceNow() {
	if p.listed {
		p.advance()
	}
}

// sendControls needs no route, so receiving never makes an endpoint. Only Withdraw has to follow
// another frame, and whoever sends that has a route.
func (p *peer) sendControls() (sent int) {
	for ; p.controls.Len() > 0; sent++ {
		link := cmp.Or(p.primary, p.anyLink())
		if link == nil || !p.send(link, p.controls.At(0).Append(p.layer.header[:0]), nil) {
			break
		}
		p.controls.Pop()
	}
	return sent
}

func (p *peer) send(link btl.Link, header, payload []byte) bool {
	race.Send(p.Name)
	return link.Send(header, payload)
}

func (p *peer) anyLink() btl.Link {
	if len(p.Links) == 0 {
		return nil
	}
	return p.Links[0].Link
}
