package cm

import (
	"slices"

	"github.com/volley/volley/internal/core"
	"github.com/volley/volley/internal/sys"
	"github.com/volley/volley/pml/base/match"
)

// Inspect says what the layer holds, and passes each item to visit, unless that is nil.
func (l *Layer) Inspect(visit func(core.Item)) (usage core.Usage) {
	l.engine.Lock()
	defer l.engine.Unlock()
	l.drain()
	for _, p := range l.peers {
		if p.ready && !p.broken && !p.self {
			usage.Endpoints++
		}
	}
	survey := func(context uint64, queue *match.Unexpected[*message]) {
		for m := range queue.All() {
			usage.UnexpectedBytes += len(m.data)
			item := core.Item{Kind: core.HeldMessage, Context: context, Rank: core.ProcNull, Peer: m.from.Name, Tag: m.status().Tag, Len: m.length}
			if m.route != nil {
				item.Rank = m.route.rank
			}
			if visit != nil {
				visit(item)
			}
		}
	}
	for context, c := range l.comms {
		survey(context, &c.unexpected)
	}
	for context, e := range l.early {
		survey(context, &e.messages)
	}
	if visit != nil {
		l.eachPending(func(item core.Item, _ []byte) { visit(item) })
	}
	return usage
}

// Uses implements rider.Carrier, and needs the lock.
func (l *Layer) Uses(memory []byte) (used bool) {
	l.eachPending(func(_ core.Item, buf []byte) { used = used || sys.Overlap(buf, memory) })
	return used
}

// eachPending visits the operations that have not finished.
func (l *Layer) eachPending(visit func(item core.Item, buf []byte)) {
	for _, c := range l.comms {
		for op := range c.waiting() {
			item := core.Item{Kind: core.PendingRecv, Context: c.context, Rank: op.source, Tag: op.tag, Len: len(op.buf)}
			if !op.fromAny {
				item.Peer = c.group.Name(op.source)
			}
			if op.purpose >= probing {
				item.Kind = core.PendingProbe
			}
			visit(item, op.buf)
		}
	}
	for name, p := range l.peers {
		for _, op := range p.unfinishedSends() {
			visit(core.Item{
				Kind: core.PendingSend, Stage: op.stage(), Context: op.comm.context, Rank: op.rank, Peer: name, Tag: op.Status.Tag, Len: op.Status.Len,
			}, op.buf)
		}
		fetching := slices.Clone(p.moving)
		for i := range p.wanted.Len() {
			fetching = append(fetching, *p.wanted.At(i))
		}
		for _, m := range fetching {
			if op := m.receive; op != nil {
				visit(core.Item{
					Kind: core.PendingRecv, Stage: core.Moving, Context: op.comm.context, Rank: op.Status.Source, Peer: name, Tag: op.Status.Tag, Len: m.length,
				}, op.buf)
			}
		}
	}
}

func (op *sendOp) stage() core.Stage {
	switch {
	case !op.peer.ready:
		return core.Connecting
	case op.state == queued:
		return core.Queued
	case op.state == announced:
		return core.Unmatched
	}
	return core.Moving
}
