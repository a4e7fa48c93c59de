package volley

import "github.com/volley/volley/internal/coll"

// Ibarrier starts a [Comm.Barrier].
//
// Each non-blocking collective takes its place in the order of c's collectives when it is called, and has the arguments, results
// and errors of the blocking form, which other members may use for the same call. Errors come through the Request, whose Status is
// zero. The buffers are the call's until it has completed, but counts may be reused at once.
//
// Several may be pending on one Comm, blocking ones may follow them, and they complete in any order. Like every operation, they
// advance without further calls, so an [Op] may run on another goroutine, and at the same time as that of another call. If it panics,
// so does the call that collects the Request. Cancel is leaving early: the result is [ErrCanceled], and the other members get
// [ErrAbandoned], for this call and all later ones.
func (c *Comm) Ibarrier() Request { return Request(c.collectives.Ibarrier()) }

// Ibcast starts a [Bcast]. [Comm.Ibarrier] has the rules of all non-blocking collectives.
func Ibcast[T any](c *Comm, root int, buf []T) Request {
	return Request(coll.Ibcast(c.collectives, root, buf))
}

// Ireduce starts a [Reduce].
func Ireduce[T any](c *Comm, root int, send, recv []T, op Op[T]) Request {
	return Request(coll.Ireduce(c.collectives, root, send, recv, op))
}

// Iallreduce starts an [Allreduce].
func Iallreduce[T any](c *Comm, send, recv []T, op Op[T]) Request {
	return Request(coll.Iallreduce(c.collectives, send, recv, op))
}

// IreduceScatter starts a [ReduceScatter].
func IreduceScatter[T any](c *Comm, send, recv []T, counts []int, op Op[T]) Request {
	return Request(coll.IreduceScatter(c.collectives, send, recv, counts, op))
}

// Iallgather starts an [Allgather].
func Iallgather[T any](c *Comm, send, recv []T) Request {
	return Request(coll.Iallgather(c.collectives, send, recv))
}

// Ialltoall starts an [Alltoall].
func Ialltoall[T any](c *Comm, send, recv []T) Request {
	return Request(coll.Ialltoall(c.collectives, send, recv))
}
