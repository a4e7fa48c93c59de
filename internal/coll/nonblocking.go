package coll

import (
	"slices"

	"github.com/volley/volley/internal/core"
	"github.com/volley/volley/internal/request"
	"github.com/volley/volley/internal/sys"
)

// The non-blocking collectives. The root package documents them. Each has its blocking form's digest and algorithm. It names the
// algorithm twice, because a closure would cost an allocation in every call.

// Ibarrier starts a Barrier.
func (c *Comm) Ibarrier() request.Handle {
	s, t := c.start(barrier, 0, nil, c.Size > 2)
	if s.later {
		s.algorithm = t.barrier
	} else if s.err == nil {
		t.barrier()
	}
	return s.request(nil, nil)
}

// Ibcast starts a Bcast.
func Ibcast[T any](c *Comm, root int, buf []T) request.Handle {
	digest, invalid := checkBcast(c, root, buf)
	s, t := c.start(bcast, digest, invalid, c.Size > 2)
	if s.later {
		s.algorithm = func() { t.bcastAll(root, sys.Bytes(buf)) }
	} else if s.err == nil {
		t.bcastAll(root, sys.Bytes(buf))
	}
	return s.request(nil, sys.Bytes(buf))
}

// Ireduce starts a Reduce.
func Ireduce[T any](c *Comm, root int, send, recv []T, op Op[T]) request.Handle {
	result, digest, invalid := checkReduce(c, root, send, recv, op)
	s, t := c.start(reduce, digest, invalid, c.Size > 2)
	s.op = typedOp[T](op)
	if s.later {
		s.algorithm = func() { reduceAll(t, root, send, result, op) }
	} else if s.err == nil {
		reduceAll(t, root, send, result, op)
	}
	return s.request(sys.Bytes(send), sys.Bytes(result))
}

// Iallreduce starts an Allreduce.
func Iallreduce[T any](c *Comm, send, recv []T, op Op[T]) request.Handle {
	digest, invalid := checkReduction(c, send, recv, op)
	s, t := c.start(allreduce, digest, invalid, c.Size > 2 || maySegment(c.Size, send))
	s.op = typedOp[T](op)
	if s.later {
		s.algorithm = func() { allreduceAll(t, send, recv, op) }
	} else if s.err == nil {
		allreduceAll(t, send, recv, op)
	}
	return s.request(sys.Bytes(send), sys.Bytes(recv))
}

// IreduceScatter starts a ReduceScatter.
func IreduceScatter[T any](c *Comm, send, recv []T, counts []int, op Op[T]) request.Handle {
	result, digest, invalid := checkReduceScatter(c, send, recv, counts, op)
	s, t := c.start(reduceScatter, digest, invalid, false)
	s.op = typedOp[T](op)
	if s.later {
		counts := slices.Clone(counts)
		s.algorithm = func() { reduceScatterAmong(t, send, result, counts, op) }
	} else if s.err == nil {
		reduceScatterAmong(t, send, result, counts, op)
	}
	return s.request(sys.Bytes(send), sys.Bytes(result))
}

// Iallgather starts an Allgather.
func Iallgather[T any](c *Comm, send, recv []T) request.Handle {
	digest, invalid := checkAllgather(c, send, recv)
	s, t := c.start(allgather, digest, invalid, false)
	if s.later {
		s.algorithm = func() { allgatherEvenly(t, send, recv) }
	} else if s.err == nil {
		allgatherEvenly(t, send, recv)
	}
	return s.request(sys.Bytes(send), sys.Bytes(recv))
}

// Ialltoall starts an Alltoall.
func Ialltoall[T any](c *Comm, send, recv []T) request.Handle {
	digest, invalid := checkAlltoall(c, send, recv)
	s, t := c.start(alltoall, digest, invalid, false)
	if s.later {
		s.algorithm = func() { t.alltoall(sys.Bytes(send), sys.Bytes(recv)) }
	} else if s.err == nil {
		t.alltoall(sys.Bytes(send), sys.Bytes(recv))
	}
	return s.request(sys.Bytes(send), sys.Bytes(recv))
}

// start is begin for a non-blocking call. Unless the call has failed, the caller runs its algorithm, or sets it for later. Then it
// calls request. usesTopology must be exact: to find the topology takes messages, and other members may use the blocking form.
func (c *Comm) start(kind Kind, arguments uint64, invalid error, usesTopology bool) (*schedule, *team) {
	c.mu.Lock()
	if c.blocked || c.Inter && c.Refuses(kind) != nil {
		return &schedule{call: call{err: c.refuse(kind)}}, nil
	}
	s := c.newSchedule()
	cause := c.enter(&s.call, kind, arguments)
	s.later = invalid == nil && cause == nil && (!c.mayRun(&s.call) || usesTopology && c.topology == nil)
	s.usesTopology = usesTopology
	c.mu.Unlock()

	if invalid != nil || cause != nil {
		s.failAtStart(invalid, cause, nil)
	}
	return s, &s.everyone
}

// longCall is the length from which a call takes several times as long as waking a thread does.
const longCall = 512 << 10

var succeeded = request.Result(core.Status{}, nil)

// request returns the Handle to a call that has started, and uses these buffers.
func (s *schedule) request(send, recv []byte) request.Handle {
	c := s.comm
	switch {
	case c == nil:
		return request.Result(core.Status{}, s.err)
	case !s.later && len(s.steps)+len(s.pending) == 0:
		if err := s.finish(); err != nil {
			return request.Result(core.Status{}, err)
		}
		return succeeded
	}
	later, engine := s.later, c.Pending.engine
	engine.Lock()
	r := c.Pending.newRequest(s, send, recv)
	h := r.Handle()
	if !later {
		r.Start(max(len(send), len(recv)) >= longCall)
	}
	engine.Unlock()
	if later {
		c.runWhenAdmitted(s, r)
	}
	return h
}

// runWhenAdmitted gives a call whose algorithm has yet to run a goroutine, now or when its turn comes.
func (c *Comm) runWhenAdmitted(s *schedule, r *pendingCall) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.postpone(&s.call, func() {
		if s.usesTopology && c.mayRunInOrder(&s.call) && c.topology == nil {
			c.discoverer = &s.call
		}
		go r.Run()
	})
	if c.mayRun(&s.call) || s.interrupted.Load() == s.number {
		c.admit(&s.call)
	}
}
