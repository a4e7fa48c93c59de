package coll

import (
	"cmp"
	"context"
	"slices"

	"github.com/volley/volley/internal/core"
	"github.com/volley/volley/internal/sys"
)

// The exchanges from which new communicators are made. No member finishes one before all have begun it.

func highest(acc, in []uint64) {
	for i := range acc {
		acc[i] = max(acc[i], in[i])
	}
}

// Highest replaces each value with the highest that any member gave.
func (c *Comm) Highest(ctx context.Context, kind Kind, values []uint64) error {
	t, ok := c.begin(ctx, kind, 0, nil)
	if ok {
		allreduceAll(t, values, values, highest)
	}
	return t.end()
}

// Collect returns every member's value, by rank.
func Collect[T any](ctx context.Context, c *Comm, kind Kind, mine T) ([]T, error) {
	all := make([]T, c.Size)
	t, ok := c.begin(ctx, kind, 0, nil)
	if ok {
		allgatherEvenly(t, []T{mine}, all)
	}
	return all, t.end()
}

// Relay gives the leader every member's bytes, and returns to all what lead makes of them. Its context ends
// if a member leaves meanwhile.
func (c *Comm) Relay(ctx context.Context, kind Kind, leader int, mine []byte, lead func(context.Context, [][]byte) []byte) (reply []byte, err error) {
	k := checker{comm: c}
	leads := k.root(leader)
	t, ok := c.begin(ctx, kind, uint64(leader), k.err)
	if !ok {
		return nil, t.end()
	}
	if all := t.allgatherAny(mine); leads && t.err == nil {
		ctx, cancel := c.WhileSound(ctx)
		defer cancel()
		if reply = lead(ctx, all); ctx.Err() != nil {
			t.fail(cmp.Or(t.ctx.Err(), c.Failure()))
		}
	}
	reply = t.bcastAny(leader, reply)
	return reply, t.end()
}

// Swap returns the other member's bytes, on a communicator of two.
func (c *Comm) Swap(ctx context.Context, mine []byte) (theirs []byte, err error) {
	t, ok := c.begin(ctx, Merge, 0, nil)
	if ok {
		theirs = t.allgatherAny(mine)[1-c.Rank]
	}
	return theirs, t.end()
}

// allgatherAny returns every member's bytes, by rank.
func (t *team) allgatherAny(mine []byte) [][]byte {
	lengths, all := make([]int, t.size), make([][]byte, t.size)
	if allgatherEvenly(t, []int{len(mine)}, lengths); t.err != nil {
		return all
	}
	b := t.countedBlocks(lengths, 1)
	gathered := make([]byte, b.total)
	for rank := range all {
		all[rank] = block(gathered, &b, rank)
	}
	copy(all[t.me], mine)
	t.allgather(gathered, &b)
	return all
}

// WhileSound returns a context that also ends when a member leaves a call.
func (c *Comm) WhileSound(ctx context.Context) (context.Context, context.CancelFunc) {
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
	} else if t.me != root {
		buf = make([]byte, length[0])
	}
	t.bcast(root, buf)
	return buf
}

// HighestAmong is Highest among some ranks, this one included, and may overlap other calls. With an
// error in invalid, this member leaves it at once.
func (c *Comm) HighestAmong(ctx context.Context, ranks []int, tag int, value uint64, invalid error) (uint64, error) {
	defer c.watchAside(c.Tagged)()
	call := &call{comm: c, messages: c.Tagged, ctx: ctx, kind: CreateGroup, tag: tag, wanted: tag}
	digest := digestOfAll(ranks...)
	ranks = slices.Sorted(slices.Values(ranks)) // so that members who differ about the order still meet
	t := team{call: call, size: len(ranks), me: slices.Index(ranks, c.Rank), ranks: ranks, standInFor: nobody}
	values := []uint64{value, digest, ^digest}
	if err := cmp.Or(invalid, ctx.Err(), c.Failure()); err != nil {
		t.fail(err)
	} else if allreduceByDoubling(&t, values, values, highest); values[1] != ^values[2] {
		t.fail(core.Invalidf("the members gave different groups"))
	}
	return values[0], t.end()
}
