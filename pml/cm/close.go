package cm

import (
	"context"
	"errors"
	"slices"

	"github.com/volley/volley/bml"
	"github.com/volley/volley/internal/core"
	"github.com/volley/volley/pml/base"
	"github.com/volley/volley/pml/cm/wire"
)

// The end of a link says that nothing more will come. So before a process lets one end, it has the peer
// confirm that it holds all that went by the transport.
type flushing struct {
	unflushed  bool // it may lack something that has been reported as sent
	flushPhase flushPhase
	flushAsked bool
	parting    bool // the links are to end after the flush
}

type flushPhase uint8

const (
	noFlush flushPhase = iota
	flushDue
	flushSent
)

func (p *peer) startFlush() {
	if p.flushPhase == noFlush && !p.self && !p.dropped && (p.unflushed || p.copies > 0) {
		p.flushPhase = flushDue
		p.flushIfDue()
	}
}

func (p *peer) flushIfDue() {
	if p.flushPhase == flushDue && p.copies == 0 && p.slots == 0 {
		p.flushPhase, p.unflushed = flushSent, false
		p.tell(wire.Header{Kind: wire.Flush})
	}
}

func (p *peer) answerFlush() {
	if p.flushAsked && !slices.ContainsFunc(p.moving, func(m *message) bool { return m.confirmed && m.operation != nil }) {
		p.flushAsked = false
		p.tell(wire.Header{Kind: wire.Flushed})
	}
}

func (p *peer) endFlush() {
	p.flushPhase = noFlush
	if p.parting {
		p.parting = false
		p.Part()
	}
	if p.layer.closing {
		p.layer.InterruptAwait()
	}
}

// Part implements pml.Layer.
func (l *Layer) Part(names []core.Name) {
	l.Engine.Do(func() {
		for _, name := range names {
			p := l.known(name)
			if p == nil {
				continue
			}
			p.parting = true
			p.startFlush()
			if p.flushPhase == noFlush {
				p.endFlush()
			}
		}
	})
}

// Forget implements pml.Layer.
func (l *Layer) Forget(ctx context.Context, names []core.Name) error {
	l.Engine.Lock()
	err := l.Until(ctx, func() bool {
		return !slices.ContainsFunc(names, func(name core.Name) bool { return l.known(name) != nil && l.known(name).parting })
	})
	l.Engine.Unlock()
	if err != nil {
		return err
	}
	return l.BML.Forget(ctx, names)
}

// Forget implements bml.Session.
func (p *peer) Forget() {
	p.layer.review()
	if !p.dropped {
		p.Unusable = core.ErrPeerClosed
		p.drop()
	}
	p.Peer.Forget()
}

// Close implements pml.Layer.
func (l *Layer) Close(patience *core.Patience) error {
	l.flushAll(patience)
	return errors.Join(l.halt(core.ErrClosed), l.BML.Close(patience))
}

// Abort implements pml.Layer.
func (l *Layer) Abort() error { return errors.Join(l.halt(core.ErrClosed), l.BML.Abort()) }

// flushAll stops the layer, and waits until live peers hold every send that has completed. It takes the lock.
func (l *Layer) flushAll(patience *core.Patience) {
	l.Engine.Lock()
	defer l.Engine.Unlock()
	l.Stop(core.ErrClosed)
	for p := range l.peers {
		p.startFlush()
	}
	l.closing = true
	for _, p := range l.Await(patience, func(p *bml.Peer) bool { return l.known(p.Name).flushPhase != noFlush }) {
		p.Abandon() // a goodbye would say that nothing is missing
	}
	l.closing = false
}

// Stop implements bml.Client. The copies that TrySend has made go on, in both directions.
func (l *Layer) Stop(err error) {
	l.Layer.Stop(err)
	for p := range l.peers {
		for range p.wanted.Len() {
			if m := p.wanted.Pop(); m.Payload == base.OnItsWay {
				p.wanted.Push(m)
			} else {
				m.endFetch(l.Closed)
			}
		}
		for _, m := range slices.Clone(p.moving) {
			if m.Payload != base.OnItsWay && m.lost == nil {
				m.abandonFetch(l.Closed)
			}
		}
	}
}

// halt closes the transport, and fails all that is left. It is called without the lock.
func (l *Layer) halt(cause error) (err error) {
	l.halting.Lock()
	defer l.halting.Unlock()
	if l.transport == nil {
		return nil
	}
	l.Engine.Do(func() {
		l.Stop(cause)
		err = l.close()
		for p := range l.peers {
			p.drop()
		}
		for _, n := range l.table {
			n.pinner.Unpin()
		}
		if l.alarm != nil {
			l.alarm.Stop()
		}
	})
	return err
}
