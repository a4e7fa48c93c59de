package coll

import (
	"slices"

	"github.com/volley/volley/internal/core"
	"github.com/volley/volley/internal/request"
	"github.com/volley/volley/internal/sys"
)

// The non-blocking collectives. The root package documents them. Each has its blocking form's digest and algorithm.

// Ibarrier starts a Barrier.
func (c *Comm) Ibarrier() request.Handle { return c.start(barrier, 0, nil, &arguments{}, nil, nil) }

// Ibcast starts a Bcast.
func Ibcast[T any](c *Comm, root int, buf []T) request.Handle {
	digest, invalid := checkBcast(c, root, buf)
	return c.start(bcast, digest, invalid, &arguments{root: root, recv: sys.Bytes(buf)}, nil, nil)
}

// Ireduce starts a Reduce.
func Ireduce[T any](c *Comm, root int, send, recv []T, op Op[T]) request.Handle {
	result, digest, invalid := checkReduce(c, root, send, recv, op)
	o := operationOn(send, op)
	return c.start(reduce, digest, invalid, &arguments{root: root, send: sys.Bytes(send), recv: sys.Bytes(result)}, &o, typedOp[T](op))
}

// Iallreduce starts an Allreduce.
func Iallreduce[T any](c *Comm, send, recv []T, op Op[T]) request.Handle {
	digest, invalid := checkReduction(c, send, recv, op)
	o := operationOn(send, op)
	return c.start(allreduce, digest, invalid, &arguments{send: sys.Bytes(send), recv: sys.Bytes(recv)}, &o, typedOp[T](op))
}

// IreduceScatter starts a ReduceScatter.
func IreduceScatter[T any](c *Comm, send, recv []T, counts []int, op Op[T]) request.Handle {
	result, digest, invalid := checkReduceScatter(c, send, recv, counts, op)
	o := operationOn(send, op)
	return c.start(reduceScatter, digest, invalid, &arguments{send: sys.Bytes(send), recv: sys.Bytes(result), counts: counts}, &o, typedOp[T](op))
}

// Iallgather starts an Allgather.
func Iallgather[T any](c *Comm, send, recv []T) request.Handle {
	digest, invalid := checkAllgather(c, send, recv)
	return c.start(allgather, digest, invalid, &arguments{send: sys.Bytes(send), recv: sys.Bytes(recv)}, nil, nil)
}

// Ialltoall starts an Alltoall.
func Ialltoall[T any](c *Comm, send, recv []T) request.Handle {
	digest, invalid := checkAlltoall(c, send, recv)
	return c.start(alltoall, digest, invalid, &arguments{send: sys.Bytes(send), recv: sys.Bytes(recv)}, nil, nil)
}

// start is begin for a non-blocking call. It runs the algorithm, unless that has to be left for later. Only a reduction has an op.
func (c *Comm) start(kind Kind, digest uint64, invalid error, given *arguments, op *operation, typed applier) request.Handle {
	c.prepare()
	c.mu.Lock()
	if c.blocked || c.Inter && c.Refuses(kind) != nil {
		return request.Result(core.Status{}, c.refuse(kind))
	}
	s := c.newSchedule()
	cause := c.enter(&s.call, kind, digest)
	s.arguments = *given
	if op != nil {
		s.op.unit, s.op.commutes, s.typed = op.unit, op.commutes, typed
	}
	s.later = invalid == nil && cause == nil && (!c.mayRun(&s.call) || c.topology == nil && s.needsTopology())
	c.mu.Unlock()

	switch {
	case invalid != nil || cause != nil:
		s.failAtStart(invalid, cause, nil)
	case s.later:
		s.counts = slices.Clone(s.counts)
	default:
		s.runAlgorithm()
	}
	return s.request()
}

// longCall is the length from which a call takes several times as long as waking a thread does.
const longCall = 4 << 20

var succeeded = request.Result(core.Status{}, nil)

// request returns the Handle to a call that has started.
func (s *schedule) request() request.Handle {
	c := s.comm
	if !s.later && len(s.steps)+len(s.pending) == 0 {
		if err := s.finish(); err != nil {
			return request.Result(core.Status{}, err)
		}
		return succeeded
	}
	later, engine := s.later, c.Pending.engine
	engine.Lock()
	r := c.Pending.newRequest(s)
	h := r.Handle()
	if !later {
		r.Start(max(len(s.send), len(s.recv)) >= longCall)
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
		if s.needsTopology() && c.mayRunInOrder(&s.call) && c.topology == nil {
			c.discoverer = &s.call
		}
		go r.Run()
	})
	if c.mayRun(&s.call) || s.interrupted.Load() == s.number {
		c.admit(&s.call)
	}
}
