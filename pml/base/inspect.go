package base

import (
	"context"

	"github.com/volley/volley/internal/core"
	"github.com/volley/volley/internal/sys"
	"github.com/volley/volley/pml/base/match"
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
	survey := func(queue *match.Unexpected[*Message]) {
		for m := range queue.All() {
			if m.Payload != AtSender {
				usage.UnexpectedBytes += m.Length
			}
			if visit != nil {
				visit(m.item())
			}
		}
	}
	for _, c := range l.Comms {
		survey(&c.Unexpected)
	}
	for _, e := range l.expected {
		survey(&e.messages)
	}
	if visit != nil {
		l.eachPending(func(item core.Item, _ []byte) { visit(item) })
	}
	return usage
}

// Uses implements pml.Layer. It searches, so that sends and receives need keep no count.
func (l *Layer) Uses(memory []byte) (used bool) {
	l.eachPending(func(_ core.Item, buf []byte) { used = used || sys.Overlap(buf, memory) })
	return used
}

// Drain implements pml.Comm.
func (c *Comm) Drain(ctx context.Context) error {
	c.Engine.Lock()
	defer c.Engine.Unlock()
	return c.layer.Until(ctx, func() bool {
		idle := true
		c.layer.eachPending(func(item core.Item, _ []byte) { idle = idle && item.Context != c.Context })
		return idle
	})
}

// eachPending visits the operations that have not finished.
func (l *Layer) eachPending(visit func(item core.Item, buf []byte)) {
	for _, c := range l.Comms {
		for op := range c.unmatchedReceives() {
			visit(op.item(), op.Buf)
		}
	}
	for op := range l.moving.All() {
		visit(op.item(), op.Buf)
	}
	for _, p := range l.Peers {
		for _, op := range p.appendSends(nil) {
			visit(op.item(), op.Buf)
		}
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
