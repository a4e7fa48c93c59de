package volley

import (
	"context"

	"github.com/volley/volley/internal/coll"
)

// Barrier returns once every member has called it.
//
// All members of a Comm start its collectives in the same order. To overlap them, use the non-blocking forms, such as
// [Comm.Ibarrier], or a [Comm.Dup] for each goroutine. Lengths and counts are in elements, must be exact, and blocks lie back to back. To
// work in place, pass the same slice twice, or for gathers and scatters the caller's own block of
// the larger one. What only the root needs may be nil elsewhere. A T that holds pointers is
// [ErrInvalid].
//
// When a member leaves a collective early (its context, a bad argument, a failure), that collective
// and later ones on the Comm fail at every member still in them, with [ErrProcFailed] or
// [ErrAbandoned], so nobody is left waiting. Point-to-point traffic goes on. Calls that make a Comm
// count as collectives. After an error, result buffers hold nothing useful.
func (c *Comm) Barrier(ctx context.Context) error { return c.collectives.Barrier(ctx) }

// Bcast copies the root's buf to every member's. [Comm.Barrier] has the rules of all collectives.
func Bcast[T any](ctx context.Context, c *Comm, root int, buf []T) error {
	return coll.Bcast(ctx, c.collectives, root, buf)
}

// Reduce combines every member's send, in rank order, into the root's recv.
func Reduce[T any](ctx context.Context, c *Comm, root int, send, recv []T, op Op[T]) error {
	return coll.Reduce(ctx, c.collectives, root, send, recv, op)
}

// Allreduce is Reduce into every member's recv. All get the same bits.
func Allreduce[T any](ctx context.Context, c *Comm, send, recv []T, op Op[T]) error {
	return coll.Allreduce(ctx, c.collectives, send, recv, op)
}

// ReduceScatter is Reduce, after which rank r gets block r of the result, of counts[r] elements. If
// recv is send, the block is put at its start.
func ReduceScatter[T any](ctx context.Context, c *Comm, send, recv []T, counts []int, op Op[T]) error {
	return coll.ReduceScatter(ctx, c.collectives, send, recv, counts, op)
}

// Scan gives rank r the combination of what ranks 0 to r send.
func Scan[T any](ctx context.Context, c *Comm, send, recv []T, op Op[T]) error {
	return coll.Scan(ctx, c.collectives, send, recv, op)
}

// Exscan gives rank r the combination of what ranks 0 to r-1 send. Rank 0's recv is left as it is.
func Exscan[T any](ctx context.Context, c *Comm, send, recv []T, op Op[T]) error {
	return coll.Exscan(ctx, c.collectives, send, recv, op)
}

// Gather makes rank r's send block r of the root's recv.
func Gather[T any](ctx context.Context, c *Comm, root int, send, recv []T) error {
	return coll.Gather(ctx, c.collectives, root, send, recv)
}

// Gatherv is Gather with blocks of counts[r] elements. Only the root needs counts.
func Gatherv[T any](ctx context.Context, c *Comm, root int, send, recv []T, counts []int) error {
	return coll.Gatherv(ctx, c.collectives, root, send, recv, counts)
}

// Scatter puts block r of the root's send into rank r's recv.
func Scatter[T any](ctx context.Context, c *Comm, root int, send, recv []T) error {
	return coll.Scatter(ctx, c.collectives, root, send, recv)
}

// Scatterv is Scatter with blocks of counts[r] elements. Only the root needs counts.
func Scatterv[T any](ctx context.Context, c *Comm, root int, send []T, counts []int, recv []T) error {
	return coll.Scatterv(ctx, c.collectives, root, send, counts, recv)
}

// Allgather is Gather into every member's recv.
func Allgather[T any](ctx context.Context, c *Comm, send, recv []T) error {
	return coll.Allgather(ctx, c.collectives, send, recv)
}

// Allgatherv is Allgather with blocks of counts[r] elements.
func Allgatherv[T any](ctx context.Context, c *Comm, send, recv []T, counts []int) error {
	return coll.Allgatherv(ctx, c.collectives, send, recv, counts)
}

// Alltoall makes block s of rank r's send block r of rank s's recv.
func Alltoall[T any](ctx context.Context, c *Comm, send, recv []T) error {
	return coll.Alltoall(ctx, c.collectives, send, recv)
}

// Alltoallv is Alltoall with blocks of the given counts.
func Alltoallv[T any](ctx context.Context, c *Comm, send []T, sendCounts []int, recv []T, recvCounts []int) error {
	return coll.Alltoallv(ctx, c.collectives, send, sendCounts, recv, recvCounts)
}
