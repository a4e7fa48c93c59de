package coll

import (
	"context"

	"github.com/volley/volley/internal/sys"
)

// The collectives that combine data. The root package documents them.

func checkReduction[T any](c *Comm, send, recv []T, op Op[T]) (digest uint64, invalid error) {
	if op == nil || len(recv) != len(send) || !sys.IsPlain[T]() {
		k := check[T](c)
		k.op(op != nil)
		k.length("recv", len(recv), len(send))
		invalid = k.err
	}
	return digestOf(len(send), sys.Sizeof[T]()), invalid
}

// Allreduce leaves the reduction at every member.
func Allreduce[T any](ctx context.Context, c *Comm, send, recv []T, op Op[T]) error {
	digest, invalid := checkReduction(c, send, recv, op)
	t, ok := c.begin(ctx, allreduce, digest, invalid)
	if ok {
		o := operationOn(send, op)
		o.apply = typedOp[T](op).apply
		t.allreduceAll(sys.Bytes(send), sys.Bytes(recv), &o)
	}
	return t.end()
}

// allreduceAll picks the algorithm from the communicator's topology. With no elements it is a barrier.
//
// Only the first case groups the operands in a way of its own. So the bits of the result do not depend on the processors.
func (t *team) allreduceAll(mine, result []byte, op *operation) {
	mine = t.unalias(mine, result)
	switch s := t.topology(); {
	case s.leaders != nil && (s.ordered || len(mine) == 0):
		l := s.levels(t, 0)
		l.local.reduceAmong(l.localRoot, mine, result, op)
		if l.leads {
			l.across.allreduceAmong(result, result, op)
		}
		l.local.bcast(l.localRoot, result)
	case isLong(t.size, mine, op):
		t.allreduceLong(mine, result, op)
	case s.oversubscribed:
		t.allreduceByKnomial(mine, result, op)
	default:
		t.allreduceByDoubling(mine, result, op)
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
		o := operationOn(send, op)
		o.apply = typedOp[T](op).apply
		t.reduceAll(root, sys.Bytes(send), sys.Bytes(result), &o)
	}
	return t.end()
}

// reduceAll works in two levels if each host's ranks are consecutive.
func (t *team) reduceAll(root int, mine, result []byte, op *operation) {
	mine = t.unalias(mine, result)
	s := t.topology()
	if !s.ordered {
		t.reduceAmong(root, mine, result, op)
		return
	}
	l := s.levels(t, root)
	if l.leads && root != t.me {
		result = t.bytes(len(mine))
	}
	l.local.reduceAmong(l.localRoot, mine, result, op)
	if l.leads {
		l.across.reduceAmong(l.acrossRoot, result, result, op)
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
		o := operationOn(send, op)
		o.apply = typedOp[T](op).apply
		t.reduceScatterAmong(sys.Bytes(send), sys.Bytes(result), counts, &o)
	}
	return t.end()
}

// Scan leaves each member with the reduction of the operands up to and including its own.
func Scan[T any](ctx context.Context, c *Comm, send, recv []T, op Op[T]) error {
	digest, invalid := checkReduction(c, send, recv, op)
	t, ok := c.begin(ctx, scan, digest, invalid)
	if ok {
		o := operationOn(send, op)
		o.apply = typedOp[T](op).apply
		t.scanFrom(0, t.unalias(sys.Bytes(send), sys.Bytes(recv)), sys.Bytes(recv), &o)
	}
	return t.end()
}

// Exscan leaves each member but the first with the reduction of those before it.
func Exscan[T any](ctx context.Context, c *Comm, send, recv []T, op Op[T]) error {
	digest, invalid := checkReduction(c, send, recv, op)
	t, ok := c.begin(ctx, exscan, digest, invalid)
	if ok {
		o := operationOn(send, op)
		o.apply = typedOp[T](op).apply
		t.exscanAmong(sys.Bytes(send), sys.Bytes(recv), &o)
	}
	return t.end()
}
