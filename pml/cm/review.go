package cm

import (
	"github.com/volley/volley/internal/core"
	"github.com/volley/volley/pml/base"
)

// giveUp ends a contact that has carried no message.
func (p *peer) giveUp(err error) {
	p.Unusable, p.broken = err, true
	p.layer.scheduleReview()
}

// Changed implements bml.Session.
func (p *peer) Changed() {
	if p.Err() == nil {
		return
	}
	p.layer.scheduleReview()
	if len(p.Links) == 0 {
		p.wakeUps = core.Queue[int]{}
		p.layer.PeerLost(p.Peer.Peer)
	}
}

// Recheck implements base.Protocol. The transport may still hold messages from a peer whose link has ended.
func (l *Layer) Recheck(*base.Comm) { l.scheduleReview() }

func (l *Layer) scheduleReview() {
	l.stale = true
	l.Engine.Expedite()
}

// review fails what waits in vain, once all that has arrived is here.
func (l *Layer) review() {
	l.stale = false
	l.pump(drainBatch * drainBatch)
	l.disarm()
	for p := range l.peers {
		switch {
		case p.dropped:
		case p.Ended != nil || p.Failure != nil || p.Unusable != nil:
			p.drop()
		case p.Unroutable != nil && p.hello == nil: // it may yet connect by itself, and will then need a Hello
			delete(l.numbered, p.number)
			p.number = 0
			p.FailQueued()
			p.endFlush()
		}
	}
	for _, c := range l.Comms {
		c.FailHopeless()
	}
}
