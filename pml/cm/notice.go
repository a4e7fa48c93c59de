package cm

import (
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

// Listen implements pml.Layer.
func (l *Layer) Listen(listener core.Listener) {
	l.Engine.Do(func() { l.listener, l.Listener = listener, l })
}

// Notify implements pml.Layer.
func (l *Layer) Notify(name core.Name, notice []byte) {
	l.Engine.Lock()
	defer l.Engine.Unlock()
	var markers uint64
	if p := l.known(name); p != nil {
		if p.unmarked && p.usable() {
			p.tell(wire.Header{Kind: wire.Marker})
			p.unmarked, p.unflushed = false, true
			p.markersOut++
			p.SendQueued()
		}
		markers = p.markersOut
	}
	l.SendNotice(name, wire.Seal(notice, markers))
}

// Noticed implements core.Listener.
func (l *Layer) Noticed(from core.Name, sealed []byte) error {
	body, markers, err := wire.Unseal(sealed)
	if err != nil {
		return err
	}
	p := l.known(from)
	p.notices.Push(heldNotice{body, markers})
	l.untilOverflow = 0
	return p.releaseNotices(p.markersIn)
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
func (l *Layer) Changed(name core.Name, fate core.Fate) {
	if p := l.known(name); p != nil && fate >= core.Failed {
		_ = p.releaseNotices(p.markersIn + uint64(p.notices.Len())) // it is gone already
	}
	l.listener.Changed(name, fate)
}
