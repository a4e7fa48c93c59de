package coll

import (
	"context"
	"slices"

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

type stepKind uint8

const (
	sendStep stepKind = iota
	startRecvStep
	recvStep // which also waits
	waitStep
	copyStep
	combineStep
)

type step struct {
	kind        stepKind
	theirsFirst bool
	rank        int
	dst, src    []byte
	theirs      []byte
}

// longestCopyAtStart bounds the work that starting a call does in the caller's goroutine.
const longestCopyAtStart = 32 << 10

// add returns a new step, to be filled in. To append a whole one would take twice as long.
func (s *schedule) add(kind stepKind) *step {
	s.steps = slices.Grow(s.steps, 1)[:len(s.steps)+1]
	step := &s.steps[len(s.steps)-1]
	step.kind, s.behind = kind, s.behind || kind != startRecvStep
	return step
}

func (s *schedule) record(kind stepKind, rank int, dst, src []byte) {
	step := s.add(kind)
	step.rank, step.dst, step.src = rank, dst, src
}

func (s *schedule) recordCombine(dst, mine, theirs []byte, theirsFirst bool) {
	step := s.add(combineStep)
	step.dst, step.src, step.theirs, step.theirsFirst = dst, mine, theirs, theirsFirst
}

// recordWait notes the point at which the algorithm needs its transfers to have finished.
func (s *schedule) recordWait() {
	if len(s.steps)+len(s.pending) > 0 {
		s.add(waitStep)
	}
}

// advance carries out steps, and reports whether all are done. Otherwise it has had to wait past the end of ctx.
func (s *schedule) advance(ctx context.Context) (finished bool) {
	for ; s.next < len(s.steps); s.next++ {
		step := &s.steps[s.next]
		if s.err == nil {
			s.take(ctx, step)
		}
		if step.kind == waitStep && len(s.pending) > 0 && !s.await(ctx) {
			return false
		}
	}
	return len(s.pending) == 0 || s.await(ctx)
}

// take does what a step does before any waiting. A receive that has not found its message turns into a wait.
func (s *schedule) take(ctx context.Context, step *step) {
	switch step.kind {
	case sendStep:
		s.isend(step.rank, step.src)
	case startRecvStep:
		s.irecv(step.rank, step.dst)
	case recvStep:
		s.receiveSoon(ctx, step.rank, step.dst)
		step.kind = waitStep
	case copyStep:
		move(step.dst, step.src)
	case combineStep:
		s.combine(step)
	}
}

// receiveSoon starts a receive, unless it can have its message within a moment.
func (s *schedule) receiveSoon(ctx context.Context, rank int, buf []byte) {
	s.checkInterrupt()
	if s.err == nil && (ctx == request.NoWait || !s.tryRecv(rank, buf)) {
		s.irecv(rank, buf)
	}
}

func (s *schedule) tryRecv(rank int, buf []byte) (received bool) {
	status, received := s.messages.TryRecv(rank, s.tag, buf)
	if received {
		s.check(rank, len(buf), status, nil)
	}
	return received
}

// await is wait, but leaves the transfers as they are when ctx ends.
func (s *schedule) await(ctx context.Context) (finished bool) {
	s.checkInterrupt()
	for ; s.collected < len(s.pending); s.collected++ {
		t := &s.pending[s.collected]
		status, done, err := t.Await(ctx)
		if !done {
			return false
		}
		s.check(t.rank, t.length, status, err)
	}
	s.forgetPending()
	s.collected = 0
	return true
}

func (s *schedule) combine(step *step) {
	s.combining = true
	defer func() {
		if !s.combining {
			return
		}
		if value := recover(); value != nil { // else it has called runtime.Goexit
			s.panicked = &request.Panic{Value: value}
		}
		s.combining = false
		s.fail(errOpPanicked)
	}()
	s.op.combine(step.dst, step.src, step.theirs, step.theirsFirst)
	s.combining = false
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
