package cm

import (
	"errors"

	"github.com/volley/volley/internal/core"
	"github.com/volley/volley/pml/cm/wire"
)

// A notice goes by the link, and must not overtake the messages that went before it by the transport. So
// a Marker follows those, and the notice is held until that has come.
type noticing struct {
	unmarked              bool // messages have gone since the last Marker
	markersOut, markersIn uint64
	notices               core.Queue[heldNotice]
}

type heldNotice struct {
	body    []byte
	markers uint64
}

// Listen is called once, before the job has formed.
func (l *Layer) Listen(listener core.Listener) {
	l.engine.Do(func() { l.listener = listener })
	l.Layer.Listen((*events)(l))
}

// Notify takes over a notice, which arrives after the sends to that peer that have completed.
func (l *Layer) Notify(name core.Name, notice []byte) {
	l.engine.Lock()
	defer l.engine.Unlock()
	var markers uint64
	if p := l.peers[name]; p != nil {
		if p.unmarked && p.usable() {
			p.tell(wire.Header{Kind: wire.Marker})
			p.unmarked, p.unflushed = false, true
			p.markersOut++
			p.advanceNow()
		}
		markers = p.markersOut
	}
	l.host.Notify(name, wire.Seal(notice, markers))
}

// Noticed implements core.Listener.
func (e *events) Noticed(from core.Name, sealed []byte) error {
	body, markers, err := wire.Unseal(sealed)
	if err != nil {
		return err
	}
	p := (*Layer)(e).peer(from)
	if markers != wire.IsHello {
		p.notices.Push(heldNotice{body, markers})
		e.respite = 0
		return p.releaseNotices(p.markersIn)
	}
	if p.connected {
		return errors.New("a second hello")
	}
	hello, err := wire.ParseHello(body)
	if err == nil {
		p.hello = &hello
		p.schedule()
	}
	return err
}

func (p *peer) releaseNotices(markers uint64) error {
	for p.notices.Len() > 0 && p.notices.At(0).markers <= markers {
		if err := p.layer.listener.Noticed(p.Name, p.notices.Pop().body); err != nil {
			return err
		}
	}
	return nil
}

// Changed implements core.Listener.
func (e *events) Changed(name core.Name, fate core.Fate) {
	if p := e.peers[name]; p != nil && fate >= core.Failed {
		_ = p.releaseNotices(p.markersIn + uint64(p.notices.Len())) // it is gone already
	}
	e.listener.Changed(name, fate)
}
