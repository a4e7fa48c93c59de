package cm

import (
	"time"

	"github.com/volley/volley/bml"
	"github.com/volley/volley/internal/core"
	"github.com/volley/volley/internal/sys/race"
	"github.com/volley/volley/mtl"
	"github.com/volley/volley/pml/base"
	"github.com/volley/volley/pml/cm/wire"
)

// A peer is all that cm holds for one process, on every communicator.
type peer struct {
	base.Peer
	layer *Layer
	self  bool
	contact

	handle mtl.Peer
	slots  int // that the transport has for it

	outgoing     []*route // by channel
	freeChannels []int
	incoming     []binding

	// Work that waits for the connection or for room, besides the backlog.
	listed   bool // in layer.busy
	controls core.Queue[wire.Header]
	accepted core.Queue[uint64]   // ids of sends with a piece to send
	wanted   core.Queue[*message] // with a piece to ask for

	copies int        // sends that TrySend has reported as sent
	moving []*message // with a piece that has been asked for
	bulkContact
	noticing
	flushing
	doorbell

	dropped bool
	timer   *time.Timer // for what is to happen unless the link says something first
}

// NewSession implements bml.Client.
func (l *Layer) NewSession(raw *bml.Peer) bml.Session {
	p := &peer{layer: l, self: raw.Name == l.Directory.Self()}
	p.outgoing, p.incoming = make([]*route, 1), make([]binding, 1) // channel 0 is not for binding
	l.AddPeer(&p.Peer, p, raw)
	return p
}

// known returns nil for a peer that the BML has not dealt with.
func (l *Layer) known(name core.Name) *peer {
	if p := l.Peers[name]; p != nil {
		return p.Protocol.(*peer)
	}
	return nil
}

// peers yields every peer.
func (l *Layer) peers(yield func(*peer) bool) {
	for _, p := range l.Peers {
		if !yield(p.Protocol.(*peer)) {
			return
		}
	}
}

// markBusy sees that the next poll calls p.work.
func (p *peer) markBusy() {
	if !p.listed {
		p.listed, p.layer.busy = true, append(p.layer.busy, p)
		p.layer.disarm()
	}
}

func (p *peer) hasWork() bool {
	return p.usable() && (p.controls.Len()+p.accepted.Len() > 0 || p.wanted.Len() > 0 && len(p.moving) < p.layer.piecesPerPeer() ||
		!p.Backlog.Empty() || !p.ready)
}

func (p *peer) usable() bool { return p.connected && !p.broken && p.layer.transport != nil }

var kindOf = [...]wire.Kind{base.Finish: wire.Finish, base.Withdraw: wire.Withdraw, base.Withdrawn: wire.Withdrawn, base.Revoked: wire.Revoked}

// Tell implements base.PeerProtocol.
func (p *peer) Tell(control base.Control, send uint64) {
	p.tell(wire.Header{Kind: kindOf[control], Send: send})
	p.unflushed = p.unflushed || control != base.Withdraw
}

// ReturnCredit implements base.PeerProtocol.
func (p *peer) ReturnCredit(amount int) { p.tell(wire.Header{Kind: wire.Credit, Length: amount}) }

// tell queues a header for channel 0. It is never dropped while the transport serves the peer.
func (p *peer) tell(h wire.Header) {
	if p.usable() {
		p.controls.Push(h)
		p.markBusy()
	}
}

// work hands the transport what is queued and has room.
func (p *peer) work() (done int) {
	if p.hello != nil && !p.connected {
		p.connect()
		done++
	}
	if p.overdue {
		p.wake()
	}
	if !p.usable() {
		return done
	}
	done += p.askForPieces()
	for ; p.controls.Len() > 0 && p.transmitHeaded(p.prefix, *p.controls.At(0), nil); done++ {
		p.controls.Pop()
	}
	if !p.ready && p.greeted && p.controls.Len() == 0 && p.usable() {
		p.open()
	}
	return done + p.sendBacklog() + p.sendPieces()
}

// SendQueued implements base.PeerProtocol.
func (p *peer) SendQueued() {
	if p.listed {
		p.work()
		p.layer.disarm()
	}
}

// A looped message is one to this process, which needs no transport.
type looped struct {
	bits uint64
	copy *base.Message
}

func (p *peer) transmitHeaded(bits uint64, h wire.Header, payload []byte) bool {
	return p.transmit(bits|wire.Headed, append(h.Append(p.layer.scratch[:0]), payload...))
}

// transmit sends a copy of a short message, or returns false.
func (p *peer) transmit(bits uint64, data []byte) (taken bool) {
	l := p.layer
	l.disarm()
	race.Send(p.Name)
	var err error
	switch {
	case p.broken:
		return false
	case p.self:
		l.looped.Push(looped{bits, l.CopyOf(data)})
		l.overtaken = true
		return true
	case len(data) <= l.limits.Inject:
		taken, err = l.transport.Inject(p.handle, bits, data)
	case p.slots < slotsPerPeer && l.pending[sendingShort] < sendSlots:
		taken, err = p.sendFromSlot(bits, data)
	}
	return p.offered(taken, err)
}

func (p *peer) sendFromSlot(bits uint64, data []byte) (taken bool, err error) {
	l := p.layer
	n := l.acquire(sendingShort, p)
	if n == nil {
		return false, nil
	}
	taken, err = l.transport.Send(n.id, p.handle, bits, n.slot[:copy(n.slot, data)])
	if taken {
		p.slots++
	} else {
		l.retire(n)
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
