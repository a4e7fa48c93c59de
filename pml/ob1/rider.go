package ob1

import (
	"errors"
	"slices"

	"github.com/volley/volley/bml"
	"github.com/volley/volley/internal/core"
	"github.com/volley/volley/internal/rider"
	"github.com/volley/volley/internal/sys"
	"github.com/volley/volley/pml/ob1/wire"
)

// Carry implements rider.Carrier.
func (l *Layer) Carry(r rider.Rider) {
	l.engine.Lock()
	defer l.engine.Unlock()
	l.rider = r
}

// Reach implements rider.Carrier.
func (l *Layer) Reach(name core.Name) (*bml.Peer, error) {
	p := l.peer(name)
	l.bml.Connect(p.Peer)
	return p.Peer, p.sendErr()
}

// Schedule implements rider.Carrier.
func (l *Layer) Schedule(raw *bml.Peer) {
	p := l.peer(raw.Name)
	p.riding = true
	p.schedule()
}

// Flush implements rider.Carrier.
func (l *Layer) Flush(raw *bml.Peer) { l.peer(raw.Name).advanceNow() }

// Report implements rider.Carrier. An access fails with its own link, while the peer may have others.
func (l *Layer) Report(name core.Name) {
	if name != l.directory.Self() {
		l.peer(name).blamed = true
		l.peer(name).judge()
	}
}

// Uses implements rider.Carrier. It searches, so that sends and receives need keep no count.
func (l *Layer) Uses(memory []byte) bool {
	for _, c := range l.comms {
		for op := range c.pendingReceives() {
			if sys.Overlap(op.buf, memory) {
				return true
			}
		}
	}
	for _, p := range l.peers {
		for op := range p.receives.All() {
			if sys.Overlap(op.buf, memory) {
				return true
			}
		}
		if slices.ContainsFunc(p.unfinishedSends(nil), func(op *sendOp) bool { return sys.Overlap(op.buf, memory) }) {
			return true
		}
	}
	return false
}

func (p *peer) advanceRider() (work int) {
	work, p.riding = p.layer.rider.Advance(p.Peer)
	return work
}

// isRiders reports whether wire.Parse failed only because the frame is the rider's.
func (l *link) isRiders(err error) bool {
	return errors.Is(err, wire.ErrMarked) && l.peer.layer.rider != nil
}

// Ended implements btl.Sink.
func (l *link) Ended(err error) {
	l.Link.Ended(err)
	if r := l.peer.layer.rider; r != nil {
		r.Unlinked(l.Link)
	}
}
