package base

import (
	"context"

	"github.com/volley/volley/internal/core"
)

// Inspect implements pml.Layer.
func (l *Layer) Inspect(visit func(core.Item)) (usage core.Usage) {
	l.Engine.Lock()
	defer l.Engine.Unlock()
	if visit != nil {
		l.protocol.SendAllQueued() // so that a send is reported as queued only if its link is full
	}
	for name, p := range l.Peers {
		if p.Eager >= 0 && name != l.Directory.Self() {
			usage.Endpoints++
		}
	}
	usage.UnexpectedBytes = l.unexpectedBytes
	if visit == nil {
		return usage
	}
	for _, c := range l.Comms {
		for m := range c.Unexpected.All() {
			visit(m.item())
		}
	}
	for _, e := range l.expected {
		for m := range e.messages.All() {
			visit(m.item())
		}
	}
	l.eachRecv(func(op *Recv) { visit(op.item()) })
	for _, p := range l.Peers {
		for _, op := range p.appendSends(nil) {
			visit(op.item())
		}
	}
	return usage
}

// Uses implements pml.Layer.
func (l *Layer) Uses(memory []byte) bool {
	return l.buffers.AnyIn(memory, func(visit func(*[]byte)) (places int) {
		l.eachRecv(func(op *Recv) { visit(&op.Buf) })
		for _, comms := range [...]map[uint64]*Comm{l.Comms, l.freed} {
			for _, c := range comms {
				for op := range c.sends.all() {
					visit(&op.Buf)
				}
			}
		}
		return len(l.Comms)
	})
}

// Drain implements pml.Comm.
func (c *Comm) Drain(ctx context.Context) error {
	c.Engine.Lock()
	defer c.Engine.Unlock()
	return c.layer.Until(ctx, func() bool {
		return c.Posted.Empty() && c.Probes.Empty() && c.Offloaded.Empty() && c.moving == 0 && c.sends.empty()
	})
}

// eachRecv visits the receives and probes that have not finished.
func (l *Layer) eachRecv(visit func(*Recv)) {
	for _, c := range l.Comms {
		for op := range c.unmatchedReceives() {
			visit(op)
		}
	}
	for op := range l.moving.All() {
		visit(op)
	}
}

func (m *Message) item() core.Item {
	item := core.Item{Kind: core.HeldMessage, Context: m.Context, Rank: core.ProcNull, Peer: m.From.Name, Tag: m.Tag, Len: m.Length}
	if m.Comm != nil {
		item.Rank = m.Source
	}
	return item
}

func (op *Recv) item() core.Item {
	item := core.Item{Kind: core.PendingRecv, Context: op.Comm.Context, Rank: op.Source, Tag: op.Tag, Len: len(op.Buf)}
	if op.Source != core.AnySource {
		item.Peer = op.Comm.Group.Name(op.Source)
	}
	switch {
	case op.Matched():
		item.Stage, item.Len = core.Moving, op.Status.Len
	case op.Purpose >= probing:
		item.Kind = core.PendingProbe
	}
	return item
}

func (op *Send) item() core.Item {
	item := core.Item{Kind: core.PendingSend, Context: op.Comm.Context, Rank: op.rank, Peer: op.Peer.Name, Tag: op.Status.Tag, Len: op.Status.Len}
	switch {
	case op.Phase == Announced:
	case op.Phase == Moving:
		item.Stage = core.Moving
	case op.Peer.Eager < 0:
		item.Stage = core.Connecting
	default:
		item.Stage = core.Queued
	}
	return item
}
