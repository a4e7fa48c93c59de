package coll

import (
	"context"

	"github.com/volley/volley/internal/request"
)

// A schedule is a non-blocking call. Its algorithm is the blocking call's, and runs to its end at once: what would have to wait
// is recorded as steps, which advance then carries out. That works because no algorithm looks at the data.
type schedule struct {
	call
	steps     []step
	next      int       // the first step that is not done
	collected int       // of call.pending
	behind    bool      // the algorithm is past a step that takes time, so all that follows is recorded
	op        operation // its apply calls typed
	typed     applier
	panicked  *request.Panic

	later bool // the algorithm has yet to run, because the call is postponed or the topology is unknown
	arguments
}

// arguments are those of any non-blocking call.
type arguments struct {
	root       int
	send, recv []byte
	counts     []int
}

// An applier is a typedOp.
type applier interface{ apply(acc, in []byte) }

// runAlgorithm records the call.
func (s *schedule) runAlgorithm() {
	switch t := &s.everyone; s.kind {
	case barrier:
		t.barrier()
	case bcast:
		t.bcastAll(s.root, s.recv)
	case reduce:
		t.reduceAll(s.root, s.send, s.recv, &s.op)
	case allreduce:
		t.allreduceAll(s.send, s.recv, &s.op)
	case reduceScatter:
		t.reduceScatterAmong(s.send, s.recv, s.counts, &s.op)
	case allgather:
		t.allgatherEvenly(s.send, s.recv)
	case alltoall:
		t.alltoall(s.send, s.recv)
	}
}

// needsTopology must be exact: to find the topology takes messages, and other members may use the blocking form.
func (s *schedule) needsTopology() bool {
	members := s.comm.Size
	return s.kind <= allreduce && members > 2 || s.kind == allreduce && maySegment(members, s.send, &s.op)
}

// plan runs an algorithm that could not run when the call started. It waits, so it needs a goroutine of the call's own.
func (s *schedule) plan() {
	s.later, s.recorder, s.ctx = false, nil, context.Background()
	s.checkInterrupt()
	if s.err == nil && s.needsTopology() {
		s.everyone.discovered()
	}
	s.comm.endDiscovery(&s.call)
	s.recorder = s
	if s.err == nil {
		s.runAlgorithm()
	}
}

// mostSpare is how many schedules a communicator keeps for later calls.
const mostSpare = mostRunning

// finish ends a call that has no step left, and returns its error.
func (s *schedule) finish() error {
	c, err := s.comm, s.err
	if s.panicked != nil {
		err = s.panicked
	}
	s.releaseScratch()
	clear(s.steps)
	s.steps, s.next, s.behind, s.typed, s.panicked, s.err = s.steps[:0], 0, false, nil, nil, nil
	s.arguments = arguments{}
	c.mu.Lock()
	c.leave(&s.call)
	if len(c.spare) < mostSpare {
		c.spare = append(c.spare, s)
	}
	c.mu.Unlock()
	return err
}

// newSchedule needs mu.
func (c *Comm) newSchedule() *schedule {
	if last := len(c.spare) - 1; last >= 0 {
		s := c.spare[last]
		c.spare[last], c.spare = nil, c.spare[:last]
		return s
	}
	s := &schedule{}
	s.init(c)
	s.recorder, s.overlaps = s, true
	s.op.apply = func(acc, in []byte) { s.typed.apply(acc, in) }
	return s
}
