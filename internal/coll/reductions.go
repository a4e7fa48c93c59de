package coll

import (
	"context"

	"github.com/volley/volley/internal/sys"
)

// The collectives that combine data. The root package documents them.

func checkReduction[T any](c *Comm, send, recv []T, op Op[T]) (digest uint64, invalid error) {
	k := check[T](c)
	k.op(op != nil)
	k.length("recv", len(recv), len(send))
	return digestOf(len(send), sys.Sizeof[T]()), k.err
}

// Allreduce leaves the reduction at every member.
func Allreduce[T any](ctx context.Context, c *Comm, send, recv []T, op Op[T]) error {
	digest, invalid := checkReduction(c, send, recv, op)
	t, ok := c.begin(ctx, allreduce, digest, invalid)
	if ok {
		allreduceAll(t, send, recv, op)
	}
	return t.end()
}

// allreduceAll picks the algorithm from the communicator's topology. With no elements it is a barrier.
//
// Only the first case groups the operands in a way of its own. So the bits of the result do not depend on the processors.
func allreduceAll[T any](t *team, mine, result []T, op Op[T]) {
	mine = unalias(t, mine, result)
	switch s := t.topology(); {
	case s.leaders != nil && (s.ordered || len(mine) == 0):
		l := s.levels(t, 0)
		reduceAmong(&l.local, l.localRoot, mine, result, op)
		if l.leads {
			allreduceAmong(&l.across, result, result, op)
		}
		l.local.bcast(l.localRoot, sys.Bytes(result))
	case isLong(t.size, mine):
		allreduceLong(t, mine, result, op)
	case s.oversubscribed:
		allreduceByKnomial(t, mine, result, op)
	default:
		allreduceByDoubling(t, mine, result, op)
	}
}

// checkReduce returns the buffer for the result, which only the root has.
func checkReduce[T any](c *Comm, root int, send, recv []T, op Op[T]) (result []T, digest uint64, invalid error) {
	if root == c.Rank {
		result = recv
	} else {
		recv = send // so that its length fits
	}
	digest, invalid = checkReduction(c, send, recv, op)
	k := checker{c, invalid}
	k.root(root)
	return result, mix(digest, uint64(root)), k.err
}

// Reduce leaves the reduction at the root.
func Reduce[T any](ctx context.Context, c *Comm, root int, send, recv []T, op Op[T]) error {
	result, digest, invalid := checkReduce(c, root, send, recv, op)
	t, ok := c.begin(ctx, reduce, digest, invalid)
	if ok {
		reduceAll(t, root, send, result, op)
	}
	return t.end()
}

// reduceAll works in two levels if each host's ranks are consecutive.
func reduceAll[T any](t *team, root int, mine, result []T, op Op[T]) {
	mine = unalias(t, mine, result)
	s := t.topology()
	if !s.ordered {
		reduceAmong(t, root, mine, result, op)
		return
	}
	l := s.levels(t, root)
	if l.leads && root != t.me {
		result = scratchOf[T](t, len(mine))
	}
	reduceAmong(&l.local, l.localRoot, mine, result, op)
	if l.leads {
		reduceAmong(&l.across, l.acrossRoot, result, result, op)
	}
}

// checkReduceScatter returns the part of recv that the result goes to.
func checkReduceScatter[T any](c *Comm, send, recv []T, counts []int, op Op[T]) (result []T, digest uint64, invalid error) {
	k := check[T](c)
	k.op(op != nil)
	mine := k.counts("counts", counts, "send", len(send))
	if sys.SameStart(send, recv) && len(recv) == len(send) {
		recv = recv[:mine]
	}
	k.length("recv", len(recv), mine)
	return recv, mix(digestOfAll(counts...), uint64(sys.Sizeof[T]())), k.err
}

// ReduceScatter leaves each member with its block of the reduction.
func ReduceScatter[T any](ctx context.Context, c *Comm, send, recv []T, counts []int, op Op[T]) error {
	result, digest, invalid := checkReduceScatter(c, send, recv, counts, op)
	t, ok := c.begin(ctx, reduceScatter, digest, invalid)
	if ok {
		reduceScatterAmong(t, send, result, counts, op)
	}
	return t.end()
}

// Scan leaves each member with the reduction of the operands up to and including its own.
func Scan[T any](ctx context.Context, c *Comm, send, recv []T, op Op[T]) error {
	digest, invalid := checkReduction(c, send, recv, op)
	t, ok := c.begin(ctx, scan, digest, invalid)
	if ok {
		scanFrom(t, 0, unalias(t, send, recv), recv, op)
	}
	return t.end()
}

// Exscan leaves each member but the first with the reduction of those before it.
func Exscan[T any](ctx context.Context, c *Comm, send, recv []T, op Op[T]) error {
	digest, invalid := checkReduction(c, send, recv, op)
	t, ok := c.begin(ctx, exscan, digest, invalid)
	if ok {
		exscanAmong(t, send, recv, op)
	}
	return t.end()
}
