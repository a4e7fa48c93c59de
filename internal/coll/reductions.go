package coll

import (
	"context"

	"github.com/volley/volley/internal/sys"
)

// The collectives that combine data. The root package documents them.

func checkReduction[T any](c *Comm, send, recv []T, op Op[T]) checker {
	k := check[T](c)
	k.op(op != nil)
	k.length("recv", len(recv), len(send))
	return k
}

// Allreduce leaves the reduction at every member.
func Allreduce[T any](ctx context.Context, c *Comm, send, recv []T, op Op[T]) error {
	var invalid error
	if op == nil || len(send) != len(recv) || !sys.IsPlain[T]() {
		invalid = checkReduction(c, send, recv, op).err
	}
	t, ok := c.begin(ctx, allreduce, digestOf(len(send), sys.Sizeof[T]()), invalid)
	switch size := len(send) * sys.Sizeof[T](); {
	case !ok:
	case size > 0 && size <= fewBytes && c.topology == flat && c.Size > 1 && c.Size&(c.Size-1) == 0:
		allreduceInCube(t, unalias(send, recv), recv, op)
	default:
		allreduceAll(t, unalias(send, recv), recv, op)
	}
	return t.end()
}

// allreduceAll picks the algorithm from the communicator's topology. With no elements it is a barrier.
func allreduceAll[T any](t *team, mine, result []T, op Op[T]) {
	switch s := t.topology(); {
	case s.leaders != nil && (s.ordered || len(mine) == 0):
		l := s.levels(t, 0)
		reduceAmong(&l.local, l.localRoot, mine, result, op)
		if l.leads {
			allreduceAmong(&l.across, result, result, op)
		}
		l.local.bcast(l.localRoot, sys.Bytes(result))
	case isLong(t, mine):
		allreduceLong(t, mine, result, op)
	case s.oversubscribed:
		allreduceByKnomial(t, mine, result, op)
	default:
		allreduceByDoubling(t, mine, result, op)
	}
}

// Reduce leaves the reduction at the root.
func Reduce[T any](ctx context.Context, c *Comm, root int, send, recv []T, op Op[T]) error {
	if root != c.Rank {
		recv = send // unused
	}
	k := checkReduction(c, send, recv, op)
	k.root(root)
	t, ok := c.begin(ctx, reduce, digestOfAll(root, len(send), sys.Sizeof[T]()), k.err)
	if !ok {
		return t.end()
	}
	send = unalias(send, recv)
	if s := t.topology(); !s.ordered {
		reduceAmong(t, root, send, recv, op)
	} else {
		l := s.levels(t, root)
		if l.leads && root != c.Rank {
			recv = scratchOf[T](t, len(send))
		}
		reduceAmong(&l.local, l.localRoot, send, recv, op)
		if l.leads {
			reduceAmong(&l.across, l.acrossRoot, recv, recv, op)
		}
	}
	return t.end()
}

// ReduceScatter leaves each member with its block of the reduction.
func ReduceScatter[T any](ctx context.Context, c *Comm, send, recv []T, counts []int, op Op[T]) error {
	k := check[T](c)
	k.op(op != nil)
	mine := k.counts("counts", counts, "send", len(send))
	if sys.SameStart(send, recv) && len(recv) == len(send) {
		recv = recv[:mine]
	}
	k.length("recv", len(recv), mine)
	t, ok := c.begin(ctx, reduceScatter, mix(digestOfAll(counts...), uint64(sys.Sizeof[T]())), k.err)
	if ok {
		wanted := t.countedBlocks(counts, 1)
		reduceScatterAmong(t, send, recv, &wanted, op)
	}
	return t.end()
}

// Scan leaves each member with the reduction of the operands up to and including its own.
func Scan[T any](ctx context.Context, c *Comm, send, recv []T, op Op[T]) error {
	t, ok := c.begin(ctx, scan, digestOf(len(send), sys.Sizeof[T]()), checkReduction(c, send, recv, op).err)
	if ok {
		scanFrom(t, 0, unalias(send, recv), recv, op)
	}
	return t.end()
}

// Exscan leaves each member but the first with the reduction of those before it.
func Exscan[T any](ctx context.Context, c *Comm, send, recv []T, op Op[T]) error {
	t, ok := c.begin(ctx, exscan, digestOf(len(send), sys.Sizeof[T]()), checkReduction(c, send, recv, op).err)
	if ok {
		exscanAmong(t, send, recv, op)
	}
	return t.end()
}
