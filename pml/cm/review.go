package cm

import (
	"cmp"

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
	if p.Unroutable != nil { // its Hello was dropped
		p.introduced = false
		p.failWaiting()
	}
}

// failWaiting fails what waits for first contact, while SendErr says why.
func (p *peer) failWaiting() {
	p.FailQueued()
	p.endFlush()
	for _, c := range p.layer.Comms {
		if c.Group.Has(p.Name) {
			c.FailHopeless()
		}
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
		if !p.dropped && cmp.Or(p.Ended, p.Failure, p.Unusable) != nil {
			p.drop()
		}
	}
	for _, c := range l.Comms {
		c.FailHopeless()
	}
}
