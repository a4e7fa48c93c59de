package rma

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"

	"github.com/volley/volley/bml"
	"github.com/volley/volley/btl"
	"github.com/volley/volley/internal/core"
	"github.com/volley/volley/internal/request"
)

const mostSpareOps = 1 << 12

// An op is an access that takes a link.
type op struct {
	request.Op
	access
}

type accesses = core.Slots[*op]

type access struct {
	btl.Transfer
	window *Window
	rank   int
	word   [btl.WordSize]byte // the buffer of an atomic

	peer       *bml.Peer
	attachment *attachment // nil until there is a route
	id         uint64      // in its channel, or among the unrouted
	windowSlot uint64      // in its window's pending

	withAdapter bool
	left        bool  // it has been with an adapter
	inDoubt     bool  // that failed, and may have done it
	sent        int   // bytes that the target has been given, or asked for
	placed      int   // those of a Get that have been given a place
	settled     int   // those that it has answered for
	streams     int   // pieces that the link has borrowed
	refusal     error // the target's
}

var verbNames = [...]string{btl.Put: "put", btl.Get: "get", btl.FetchAdd: "fetch_add", btl.CompareSwap: "compare_swap"}

// await does an atomic. One that has left runs to its end, whatever becomes of ctx.
func (w *Window) await(ctx context.Context, rank int, t btl.Transfer) (old uint64, err error) {
	w.service.Engine.Lock()
	defer w.service.Engine.Unlock()
	op := w.start(rank, t)
	op.Block(ctx)
	old = binary.NativeEndian.Uint64(op.word[:])
	_, err = op.Collect()
	return old, err
}

func (w *Window) start(rank int, t btl.Transfer) *op {
	s := w.service
	op := s.newOp()
	op.Transfer, op.window, op.rank = t, w, rank
	if t.Verb.Atomic() {
		op.Buf = op.word[:]
	}
	op.Status = core.Status{Source: rank, Len: len(op.Buf)}
	op.windowSlot = w.pending.Add(op)
	s.buffers.Note(&op.Buf)
	switch err := op.check(); {
	case err != nil:
		op.finish(err)
	case rank == core.ProcNull:
		op.Status = core.Status{Source: core.ProcNull, Tag: core.AnyTag}
		op.finish(nil)
	default:
		op.peer = s.BML.Peer(w.group.Name(rank))
		op.peer.Connect()
		op.route()
		if op.attachment != nil {
			op.peer.Flush()
		}
	}
	return op
}

func (s *Service) newOp() *op {
	if last := len(s.spare) - 1; last >= 0 {
		op := s.spare[last]
		s.spare = s.spare[:last]
		return op
	}
	op := &op{}
	op.Init(s.Engine, op)
	return op
}

func (op *op) check() error {
	w := op.window
	switch {
	case op.rank == core.ProcNull:
		return nil
	case uint(op.rank) >= uint(len(w.targets)):
		return core.Invalidf("rank %d is not from 0 to %d", op.rank, len(w.targets)-1)
	case !holds(w.targets[op.rank].size, op.Offset, len(op.Buf)):
		return core.Invalidf("%d bytes at offset %d are outside its window of %d", len(op.Buf), op.Offset, w.targets[op.rank].size)
	case op.Verb.Atomic() && op.Offset%btl.WordSize != 0:
		return core.Invalidf("offset %d is not a multiple of %d", op.Offset, btl.WordSize)
	}
	return w.err
}

// route queues the op on a channel, or for a route. An error fails only this op, since a peer that is out of reach may come back.
func (op *op) route() {
	s := op.window.service
	switch err := cmp.Or(s.stopped, op.peer.Err()); {
	case err != nil || len(op.Buf) == 0:
		op.finish(err)
	case len(op.peer.Route) == 0:
		if s.unrouted[op.peer] == nil {
			s.unrouted[op.peer] = new(accesses)
		}
		op.id = s.unrouted[op.peer].Add(op)
	default:
		c := s.channels[op.peer.Route[0]]
		op.attachment, op.id = c.attach(op.window, op.rank), c.ops.Add(op)
		op.attachment.ops++
		c.enqueue(op)
	}
}

// finishIfSettled completes an op whose frames have all been answered.
func (op *op) finishIfSettled() {
	if op.settled == len(op.Buf) && op.streams == 0 {
		op.finish(op.refusal)
	}
}

func (op *op) finish(err error) {
	w := op.window
	if p := op.attachment; p != nil {
		p.channel.ops.Remove(op.id)
		p.ops--
		p.review()
	}
	w.pending.Remove(op.windowSlot)
	if w.pending.Len() == 0 && w.drained != nil {
		w.service.Engine.Interrupt(w.drained)
	}
	if err != nil {
		err = op.Describe(err)
	}
	op.Buf, op.attachment = nil, nil
	op.Finish(err)
}

// Complete implements btl.Completion, for a stream or a transfer. After a stream's error the op fails with its link.
func (op *op) Complete(err error) {
	if op.withAdapter {
		op.attachment.transferEnded(op.Verb)
	}
	switch {
	case err == nil:
		op.streams--
		if op.withAdapter {
			op.settled = len(op.Buf)
		}
		op.finishIfSettled()
	case op.withAdapter:
		op.takeBack(err)
	}
}

// Withdraw implements request.Owner.
func (op *op) Withdraw() { op.withdraw(core.ErrCanceled) }

// withdraw fails the op, unless some of it has left.
func (op *op) withdraw(err error) {
	if op.sent > 0 || op.left {
		return
	}
	if op.attachment == nil {
		op.window.service.unrouted[op.peer].Remove(op.id)
	}
	op.finish(err)
}

// Describe implements request.Owner.
func (op *op) Describe(err error) error { return op.window.describe(op.Verb, op.rank, err) }

// describe needs the engine's lock only for ErrProcFailed.
func (w *Window) describe(verb btl.Verb, rank int, err error) error {
	e := &core.OpError{Op: verbNames[verb], Rank: rank, Tag: core.AnyTag, Err: err}
	if uint(rank) < uint(w.group.Size()) {
		name := w.group.Name(rank)
		e.Host = w.service.BML.Directory.KnownHost(name)
		if errors.Is(err, core.ErrProcFailed) {
			w.service.BML.Peer(name).Blame() // an access fails with its own link, while the peer may have others
		}
	}
	return e
}

// Recycle implements request.Owner.
func (op *op) Recycle() {
	s := op.window.service
	op.access = (access{})
	if len(s.spare) < mostSpareOps {
		s.spare = append(s.spare, op)
	}
}
