package coll

import (
	"cmp"
	"context"
	"slices"

	"github.com/volley/volley/internal/core"
	"github.com/volley/volley/internal/sys"
)

// The collectives that create communicators. No member finishes one before all have begun it.

var highest = operation{unit: 8, apply: typedOp[uint64](func(acc, in []uint64) {
	for i := range acc {
		acc[i] = max(acc[i], in[i])
	}
}).apply}

// Highest replaces each value with the highest that any member gave.
func (c *Comm) Highest(ctx context.Context, kind Kind, values []uint64) error {
	t, ok := c.begin(ctx, kind, 0, nil)
	if ok {
		t.allreduceAll(sys.Bytes(values), sys.Bytes(values), &highest)
	}
	return t.end()
}

// Collect returns every member's value, by rank.
func Collect[T any](ctx context.Context, c *Comm, kind Kind, mine T) ([]T, error) {
	all := make([]T, c.Size)
	t, ok := c.begin(ctx, kind, 0, nil)
	if ok {
		t.allgatherEvenly(sys.Bytes([]T{mine}), sys.Bytes(all))
	}
	return all, t.end()
}

// Relay gathers every member's bytes at the leader, calls lead there, and broadcasts its result. The context of lead
// ends if a member abandons the call.
func (c *Comm) Relay(ctx context.Context, kind Kind, leader int, mine []byte, lead func(context.Context, [][]byte) []byte) (reply []byte, err error) {
	k := checker{comm: c}
	k.root(leader)
	t, ok := c.begin(ctx, kind, uint64(leader), k.err)
	if !ok {
		return nil, t.end()
	}
	if all := t.allgatherAny(mine); leader == c.Rank && t.err == nil {
		ctx, cancel := c.UntilBroken(ctx)
		defer cancel()
		reply = lead(ctx, all)
		if ctx.Err() != nil {
			t.fail(cmp.Or(t.ctx.Err(), c.Failure()))
		}
	}
	reply = t.bcastAny(leader, reply)
	return reply, t.end()
}

// allgatherAny returns every member's bytes, by rank.
func (t *team) allgatherAny(mine []byte) [][]byte {
	lengths, all := make([]int, t.size), make([][]byte, t.size)
	t.allgatherEvenly(sys.Bytes([]int{len(mine)}), sys.Bytes(lengths))
	if t.err != nil {
		return all
	}
	b := t.countedBlocks(lengths, 1)
	gathered := t.allocate(b.total)
	if t.err != nil {
		return all
	}
	for rank := range all {
		all[rank] = block(gathered, &b, rank)
	}
	t.allgather(mine, gathered, &b)
	return all
}

// allocate makes room for a length that other members have chosen, or fails the call.
func (c *call) allocate(length int) []byte {
	buf, err := sys.Grow(nil, length)
	if err != nil {
		c.fail(err)
		return nil
	}
	return buf[:length]
}

// UntilBroken returns a context that also ends when a member abandons a call.
func (c *Comm) UntilBroken(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	stop := context.AfterFunc(c.broken, cancel)
	return ctx, func() {
		stop()
		cancel()
	}
}

// bcastAny returns the root's buf, whose length the others do not know.
func (t *team) bcastAny(root int, buf []byte) []byte {
	length := []int{len(buf)}
	if t.err == nil {
		t.bcast(root, sys.Bytes(length))
	}
	if t.err != nil {
		return nil
	}
	if t.me != root {
		buf = t.allocate(length[0])
	}
	if t.err == nil {
		t.bcast(root, buf)
	}
	return buf
}

// HighestAmong is Highest among some ranks, including this one. It may run at the same time as other calls. If invalid
// is not nil, this member abandons it at once.
func (c *Comm) HighestAmong(ctx context.Context, ranks []int, tag int, value uint64, invalid error) (uint64, error) {
	defer c.watchUnnumbered(c.Tagged)()
	call := &call{comm: c, messages: c.Tagged, ctx: ctx, kind: CreateGroup, tag: tag}
	digest := digestOfAll(ranks...)
	ranks = slices.Sorted(slices.Values(ranks)) // so that members that disagree about the order still exchange messages
	t := team{call: call, size: len(ranks), me: slices.Index(ranks, c.Rank), ranks: ranks, replaced: noPeer}
	values := []uint64{value, digest, ^digest}
	if err := cmp.Or(invalid, ctx.Err(), c.Failure()); err != nil {
		t.fail(err)
		return value, t.end()
	}
	t.allreduceByDoubling(sys.Bytes(values), sys.Bytes(values), &highest)
	if values[1] != ^values[2] {
		t.fail(core.Invalidf("the members gave different groups"))
	}
	return values[0], t.end()
}
