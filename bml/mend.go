package bml

import (
	"context"
	"slices"
	"time"

	"github.com/volley/volley/bml/internal/mend"
	"github.com/volley/volley/btl"
	"github.com/volley/volley/internal/core"
	"github.com/volley/volley/internal/oob"
)

// A mender keeps one [mend.Link] supplied with connections, and judges when its peer has failed. The lock guards it.
type mender struct {
	*mend.Link
	bml    *BML
	peer   *Peer // nil for a Conn
	latest redialer

	listed bool // it is in menders.due
	woken  bool // it has been scheduled since its last Advance

	cancel   context.CancelFunc // ends the goroutine that dials; nil if there is none
	attempts attempts
}

// A redialer is a connection that can have a successor, as in btl.Resumable.
type redialer interface {
	Redial(ctx context.Context) error
}

// A rail names a link among those to one peer.
type rail struct {
	transport string
	number    int
}

// railOf returns the rail of one of t's links, which is another transport's for a stand-in.
func railOf(t *transport, link btl.Resumable) rail {
	r := rail{t.info.Name, link.Rail()}
	if standIn, ok := link.(btl.StandIn); ok {
		r.transport, _ = standIn.StandsInFor()
	}
	return r
}

// menders is what a BML holds for all its links that can be mended.
type menders struct {
	pool    mend.Pool
	live    map[*mender]struct{}
	due     []*mender
	ticking *time.Timer // nil while there is no such link
}

// newMender wraps a link's first connection, and returns the sink for that.
func (b *BML) newMender(first btl.Link, latest redialer) (m *mender, sink btl.Sink) {
	m = &mender{bml: b, latest: latest, attempts: attempts{timeout: b.Timeout}}
	m.Link, sink = mend.New(m, &b.menders.pool, first)
	b.menders.live[m] = struct{}{}
	b.keepTicking()
	return m, sink
}

// newMender wraps a rail's first connection. It returns the link that takes its place, and the connection's sink.
func (p *Peer) newMender(r rail, first btl.Link) (m *mender, link btl.Link, sink btl.Sink) {
	m, sink = p.bml.newMender(first, first.(btl.Resumable))
	if p.menders == nil {
		p.menders = map[rail]*mender{}
	}
	p.menders[r], m.peer = m, p
	switch streamer := (mend.Streamer{Link: m.Link}); first.(type) {
	case mend.DirectCarrier, btl.StandIn:
		return m, mend.Direct{Streamer: streamer}, sink
	case btl.Streamer:
		return m, streamer, sink
	}
	return m, m.Link, sink
}

// resume takes a successor, also while this process closes or parts from the peer.
func (m *mender) resume(t *transport, successor btl.Link) (btl.Sink, error) {
	sink := m.Resume(successor)
	switch {
	case sink == nil && m.Result() == nil:
		return nil, core.ErrPeerClosed
	case sink == nil:
		return nil, oob.Mark(m.Result(), btl.ErrGone)
	}
	m.latest = successor.(btl.Resumable)
	m.peer.noteLink(t, successor)
	outage, _ := m.Outage()
	m.bml.Logger.Debug("volley: a link has a new connection", "peer", m.peer.Name, "after", outage.Cause)
	return sink, nil
}

// Schedule implements mend.Owner.
func (m *mender) Schedule(wake bool) {
	b := m.bml
	if !m.listed {
		m.listed, b.menders.due = true, append(b.menders.due, m)
	}
	m.woken = true
	if wake {
		b.Engine.Expedite()
	}
}

// advance follows the clients' turn in a poll, so that their frames have carried the acknowledgements if they could.
func (ms *menders) advance() (work int) {
	core.WorkThrough(&ms.due, func(m *mender) bool {
		m.woken = false
		done, more := m.Advance()
		work += done
		m.adjustDial()
		m.listed = more || m.woken
		return m.listed
	})
	return work
}

// asleep reports whether none has work, unless its connection makes room.
func (ms *menders) asleep() bool {
	return !slices.ContainsFunc(ms.due, func(m *mender) bool { return m.woken })
}

// keepTicking sees that one timer serves all links.
func (b *BML) keepTicking() {
	if ms := &b.menders; ms.ticking == nil && len(ms.live) > 0 {
		ms.ticking = time.AfterFunc(max(oob.CheckPeriod(b.Timeout), mend.ShortestTick), func() { b.Engine.Do(b.tick) })
	}
}

func (b *BML) tick() {
	b.menders.ticking = nil
	for m := range b.menders.live {
		m.Tick()
		m.adjustDial()
	}
	b.keepTicking()
}
