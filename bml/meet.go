package bml

import (
	"bytes"
	"context"
	"fmt"
	"slices"

	"github.com/volley/volley/btl"
	"github.com/volley/volley/internal/core"
)

// Widen has the transports listen for other hosts, and amends this process's records. It is called
// without the lock, and at most once.
func (b *BML) Widen() error {
	for _, t := range b.opened {
		if widener, ok := t.Transport.(btl.Widener); ok {
			record, err := widener.Widen()
			if err != nil {
				return fmt.Errorf("transport %s cannot listen for other hosts: %w", t.info.Name, err)
			}
			b.Directory.Amend(t.recordKey(), record)
		}
	}
	return nil
}

// A process that parts from a peer asks the peer to shut their links down, with a leave frame. So once its own
// links have ended, it knows that the peer has let go too, and will not take the end for that of a later meeting.
var leaveFrame = []byte{byte(linkControl) | 1}

type controlSink struct {
	FramesOnly
	peer *Peer
}

func (s controlSink) Deliver(frame []byte) error {
	if !bytes.Equal(frame, leaveFrame) {
		return errNoClient
	}
	s.peer.parting, s.peer.askedToEnd = true, true
	s.peer.list()
	return nil
}

// Part is [Peer.Part] for several peers, and takes the lock.
func (b *BML) Part(names []core.Name) {
	b.Engine.Lock()
	defer b.Engine.Unlock()
	for _, name := range names {
		if p := b.peers[name]; p != nil {
			p.Part()
		}
	}
}

// Part starts to end the links to a peer that the directory no longer knows, and so makes no new ones. The peer is forgotten
// when they have ended.
func (p *Peer) Part() {
	p.dropped = true
	if p.dial != nil {
		p.dial.end(connectGrace, nil)
	} else if !p.met {
		p.endIfUnlinked()
	}
	defer p.forgetIfDropped()
	if !p.parting {
		p.parting, p.leaveDue = true, p.Writable()
		p.list()
		p.advance()
	}
}

// endLinksIfFlushed takes the next step towards the end of the links, once no client owes the peer a frame.
func (p *Peer) endLinksIfFlushed() (work int) {
	switch {
	case p.shut:
		p.leaveDue = false
	case slices.ContainsFunc(p.sessions[:], func(s Session) bool { return s != nil && s.Owes() }):
	case p.leaveDue:
		if p.SendControl(leaveFrame, nil) != nil {
			p.leaveDue = false
			return 1 + p.endLinksIfFlushed()
		}
	case p.askedToEnd || p.bml.stopped != nil:
		p.shut = true
		for _, link := range p.Links {
			link.Shutdown()
		}
		return 1
	}
	return 0
}

// Forget waits for those of the peers that are parting or being connected to. It then drops them, and any that
// has ended, so that they can be met afresh. One that failed stays failed while the directory knows it. Forget takes the lock.
func (b *BML) Forget(ctx context.Context, names []core.Name) error {
	b.Engine.Lock()
	defer b.Engine.Unlock()
	for _, name := range names {
		err := b.Until(ctx, func() bool {
			p := b.peers[name]
			return p == nil || p.idle() || !p.parting && !p.Connecting()
		})
		if err != nil {
			return err
		}
		b.Engine.Poll() // which ends a link that the peer has just refused
		if p := b.peers[name]; p != nil && (p.dropped || (p.parting || p.Err() != nil) && b.Failed[name] == nil) {
			b.forgetIfIdle(p)
		}
	}
	return nil
}

func (p *Peer) forgetIfDropped() {
	if b := p.bml; p.dropped && p.idle() && b.stopped == nil {
		b.later(func() { b.forgetIfIdle(p) })
	}
}

func (p *Peer) idle() bool { return len(p.Links) == 0 && !p.Connecting() }

func (b *BML) forgetIfIdle(p *Peer) {
	if !p.idle() || b.peers[p.Name] != p {
		return
	}
	delete(b.Failed, p.Name)
	for _, session := range p.sessions {
		if session != nil {
			session.Forget()
		}
	}
	p.scheduled = 0
	delete(b.peers, p.Name)
	for _, t := range b.opened {
		if forgetter, ok := t.Transport.(btl.Forgetter); ok {
			forgetter.Forget(p.Name)
		}
	}
	b.onFate(p.Name, core.Present)
}
