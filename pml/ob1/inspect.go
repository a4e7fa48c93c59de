package ob1

import (
	"github.com/volley/volley/internal/core"
	"github.com/volley/volley/pml/ob1/wire"
)

// Inspect says what the layer holds, and passes each item to visit, unless that is nil.
func (l *Layer) Inspect(visit func(core.Item)) (usage core.Usage) {
	l.engine.Lock()
	defer l.engine.Unlock()
	for name, p := range l.peers {
		if len(p.Route) > 0 && name != l.directory.Self() {
			usage.Endpoints++
		}
	}
	held := func(m *message) {
		if m.kind != wire.Announce {
			usage.UnexpectedBytes += m.length
		}
		if visit != nil {
			visit(m.item())
		}
	}
	for _, c := range l.comms {
		for m := range c.unexpected.All() {
			held(m)
		}
	}
	for _, e := range l.early {
		for _, m := range e.messages {
			held(m)
		}
	}
	if visit != nil {
		l.visitPending(visit)
	}
	return usage
}

func (l *Layer) visitPending(visit func(core.Item)) {
	for _, c := range l.comms {
		for op := range c.pendingReceives() {
			visit(op.item())
		}
	}
	for _, p := range l.peers {
		for op := range p.receives.All() {
			visit(op.item())
		}
		for _, op := range p.unfinishedSends(nil) {
			visit(op.item())
		}
	}
}

func (m *message) item() core.Item {
	item := core.Item{Kind: core.HeldMessage, Context: m.context, Rank: core.ProcNull, Peer: m.from.peer.Name, Tag: m.status().Tag, Len: m.length}
	if m.comm != nil {
		item.Rank = m.status().Source
	}
	return item
}

func (op *recvOp) item() core.Item {
	item := core.Item{Kind: core.PendingRecv, Context: op.comm.context, Rank: op.source, Tag: op.tag, Len: len(op.buf)}
	if op.source != core.AnySource {
		item.Peer = op.comm.group.Name(op.source)
	}
	switch {
	case op.Matched():
		item.Stage, item.Len = core.Moving, op.Status.Len
	case op.purpose != receiving:
		item.Kind = core.PendingProbe
	}
	return item
}

func (op *sendOp) item() core.Item {
	item := core.Item{Kind: core.PendingSend, Context: op.comm.context, Rank: op.dst, Peer: op.peer.Name, Tag: op.Status.Tag, Len: op.Status.Len}
	switch {
	case op.state == announced:
	case op.state > announced:
		item.Stage = core.Moving
	case op.peer.primary == nil:
		item.Stage = core.Connecting
	default:
		item.Stage = core.Queued
	}
	return item
}

// Matched implements request.Matcher.
func (op *recvOp) Matched() bool { return op.message != nil }

// OnUnexpected has report called, with the lock held, for each message that is kept for a later receive,
// starting with those that are there.
func (c *Comm) OnUnexpected(report func(core.Status)) {
	c.layer.engine.Lock()
	defer c.layer.engine.Unlock()
	c.onUnexpected = report
	for m := range c.unexpected.All() {
		report(m.status())
	}
}
