package bml

import (
	"errors"
	"slices"
	"time"

	"github.com/volley/volley/btl"
	"github.com/volley/volley/internal/core"
)

// Watch has onFate called for each change in a peer's fate, and after it onFailure if the peer has joined
// Failed. onFate must not call back. Watch is called before Open, and needs no lock.
func (b *BML) Watch(onFate func(core.Name, core.Fate), onFailure func(*Peer)) {
	b.onFate, b.onFailure = onFate, onFailure
}

// Fail breaks with a peer for good, unless it has closed, and returns its fate. If the peer is this
// process, it breaks with all, and every operation fails with cause. Fail takes the lock.
func (b *BML) Fail(name core.Name, cause error) core.Fate {
	b.Engine.Lock()
	defer b.Engine.Unlock()
	if b.hasForgotten(name) {
		return core.Present
	}
	p := b.Peer(name)
	switch {
	case b.stopped != nil:
	case name == b.Directory.Self():
		b.crash(cause)
	default:
		p.Break(cause)
		b.Engine.Poll() // delivers what has arrived
		p.declare()
	}
	b.Engine.Expedite()
	return p.fate
}

// hasForgotten reports whether news of a process comes too late, so that nothing is to be kept of it.
func (b *BML) hasForgotten(name core.Name) bool {
	return b.peers[name] == nil && !b.Directory.Knows(name)
}

// declare has a peer that is broken count as failed, though its links or its dial have yet to end.
func (p *Peer) declare() {
	p.declared = true
	p.judge()
}

// connectGrace is how long a connection to a failed peer may still take.
const connectGrace = 100 * time.Millisecond

// Break ends the peer as a broken link would, unless it has closed.
func (p *Peer) Break(cause error) {
	if p.Failure != nil || errors.Is(p.Ended, core.ErrPeerClosed) {
		return
	}
	p.Failure = cause
	if p.dial != nil {
		p.dial.end(connectGrace, btl.ErrGone)
	}
	p.abort()
	for _, l := range p.Links {
		if evicter, ok := l.Link.(btl.Evicter); ok {
			evicter.Evict()
		}
	}
	p.endIfUnlinked()
}

// Blame is [Peer.Blame], and takes the lock.
func (b *BML) Blame(name core.Name) {
	b.Engine.Lock()
	defer b.Engine.Unlock()
	if !b.hasForgotten(name) {
		b.Peer(name).Blame()
	}
}

// Blame counts the peer among the failures, unless it has closed or is this process. It leaves the links alone.
func (p *Peer) Blame() {
	if p.Name != p.bml.Directory.Self() {
		p.blamed = true
		p.judge()
	}
}

// Failures returns the ranks of the members that are in Failed, in order. It takes the lock.
func (b *BML) Failures(members core.Group) (ranks []int) {
	b.Engine.Lock()
	defer b.Engine.Unlock()
	for rank := range core.Among(members, b.Failed) {
		ranks = append(ranks, rank)
	}
	slices.Sort(ranks)
	return ranks
}

func (p *Peer) judge() {
	if p.updateFate() {
		p.bml.onFailure(p)
	}
}

// updateFate reports whether it has added the peer to the failures.
func (p *Peer) updateFate() (failed bool) {
	b, old := p.bml, p.fate
	switch {
	case b.stopped != nil:
	case p.Failure != nil && (len(p.Links) == 0 || p.declared): // its other links may hold messages
		p.fate = core.Failed
	case errors.Is(p.Ended, core.ErrPeerClosed):
		p.fate = core.Closed
	case p.blamed:
		p.fate = core.Blamed
	}
	if p.fate == old {
		return false
	}
	b.onFate(p.Name, p.fate)
	failed = old != core.Blamed && (p.fate == core.Blamed || p.fate == core.Failed)
	if failed {
		b.Failed[p.Name] = p
	}
	return failed
}
