package cm

import (
	"time"

	"github.com/volley/volley/bml"
	"github.com/volley/volley/internal/core"
	"github.com/volley/volley/internal/sys/race"
	"github.com/volley/volley/mtl"
	"github.com/volley/volley/pml/base/match"
	"github.com/volley/volley/pml/cm/wire"
)

// A peer is all that cm holds for one process, on every communicator.
type peer struct {
	*bml.Peer // the host's view of it
	layer     *Layer
	self      bool
	contact

	handle mtl.Peer
	eager  int // the longest short payload; negative while no message can be sent
	credit int // what is left of its budget
	held   int // of this process's budget: what it has spent
	owed   int // and the part of that which is free again
	slots  int // that the transport has for it

	outgoing     []*route // by channel
	freeChannels []int
	incoming     []binding

	// Work that waits for the connection or for room. listed says that the peer is in layer.busy.
	listed   bool
	controls core.Queue[wire.Header]
	backlog  match.Unexpected[*sendOp] // sends of which it knows nothing; only the order is used
	accepted core.Queue[uint64]        // ids of sends with a piece to send
	wanted   core.Queue[*message]      // with a piece to ask for

	sends     core.Slots[*sendOp] // that it knows of, and that have not finished
	copies    int                 // those of them that TrySend has reported as sent
	unmatched map[uint64]*message // by the id of its send: what the peer may withdraw
	moving    []*message          // with a piece that has been asked for
	warming   []*warmOp
	noticing
	flushing

	sent, seen            int // see sleep.go
	asleep, overdue, told bool

	err    error // why the transport no longer serves it
	buried bool
	timer  *time.Timer // for what is to happen unless the link says something first
}

var oldest = match.Key{Source: match.Any, Tag: match.Any}

func (l *Layer) peer(name core.Name) *peer {
	p := l.peers[name]
	if p == nil {
		p = &peer{Peer: l.host.Peer(name), layer: l, self: name == l.directory.Self(), eager: -1}
		p.outgoing, p.incoming = make([]*route, 1), make([]binding, 1) // channel 0 is not for binding
		l.peers[name] = p
	}
	return p
}

// schedule sees that the next poll advances p.
func (p *peer) schedule() {
	if !p.listed {
		p.listed, p.layer.busy = true, append(p.layer.busy, p)
		p.layer.disturb()
	}
}

func (p *peer) hasWork() bool {
	return p.usable() && (p.controls.Len()+p.accepted.Len() > 0 || p.wanted.Len() > 0 && len(p.moving) < p.layer.piecesPerPeer() ||
		!p.backlog.Empty() || !p.ready)
}

func (p *peer) usable() bool { return p.connected && !p.broken && p.layer.transport != nil }

// tell queues a word, which is never dropped while the transport serves the peer.
func (p *peer) tell(h wire.Header) {
	if p.usable() {
		p.controls.Push(h)
		p.schedule()
	}
}

// advance does the queued work that there is room for.
func (p *peer) advance() (work int) {
	if p.hello != nil && !p.connected {
		p.connect()
		work++
	}
	if p.overdue {
		p.wake()
	}
	if !p.usable() {
		return work
	}
	work += p.askForPieces()
	for ; p.controls.Len() > 0 && p.transmitHeaded(p.base, *p.controls.At(0), nil); work++ {
		p.controls.Pop()
	}
	if !p.ready && p.greeted && p.controls.Len() == 0 && p.usable() {
		p.open()
	}
	return work + p.sendBacklog() + p.sendPieces()
}

// advanceNow is for callers outside a poll, who have queued work that should not wait for one.
func (p *peer) advanceNow() {
	if p.listed {
		p.advance()
		p.layer.disturb()
	}
}

// A looped message is one to this process, which needs no transport.
type looped struct {
	bits uint64
	data []byte
}

func (p *peer) transmitHeaded(bits uint64, h wire.Header, payload []byte) bool {
	return p.transmit(bits|wire.Headed, append(h.Append(p.layer.scratch[:0]), payload...))
}

// transmit sends a copy of a short message, or returns false.
func (p *peer) transmit(bits uint64, data []byte) (taken bool) {
	l := p.layer
	l.disturb()
	race.Send(p.Name)
	var err error
	switch {
	case p.broken:
		return false
	case p.self:
		l.looped.Push(looped{bits, l.copyOf(data)})
		l.overtaken = true
		return true
	case len(data) <= l.limits.Inject:
		taken, err = l.transport.Inject(p.handle, bits, data)
	case p.slots < slotsPerPeer && l.lent[sendingShort] < sendSlots:
		taken, err = p.sendFromSlot(bits, data)
	}
	return p.offered(taken, err)
}

func (p *peer) sendFromSlot(bits uint64, data []byte) (taken bool, err error) {
	l := p.layer
	n := l.lend(sendingShort, p)
	if n == nil {
		return false, nil
	}
	if taken, err = l.transport.Send(n.id, p.handle, bits, n.slot[:copy(n.slot, data)]); taken {
		p.slots++
	} else {
		l.takeBack(n)
	}
	return taken, err
}

// offered follows every send, and returns taken. A refusal too may need the peer to poll.
func (p *peer) offered(taken bool, err error) bool {
	if taken {
		p.sent++
	} else if err != nil {
		p.suspect(err)
	}
	p.wake()
	return taken
}
