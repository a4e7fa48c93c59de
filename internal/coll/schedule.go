package coll

import (
	"context"

	"github.com/volley/volley/internal/request"
	"github.com/volley/volley/internal/sys"
)

// A schedule is a non-blocking call. Its algorithm is the blocking call's, and runs to its end at once: what would have to wait
// is recorded as steps, which advance then carries out. That works because no algorithm looks at the data.
type schedule struct {
	call
	steps     []step
	next      int  // the first step that is not done
	collected int  // of call.pending
	behind    bool // the algorithm is past a step that takes time, so all that follows is recorded
	op        combiner
	panicked  *request.Panic

	later        bool // the algorithm has yet to run, because the call is postponed or the topology is unknown
	usesTopology bool
	algorithm    func()
}

type stepKind uint8

const (
	sendStep stepKind = iota
	recvStep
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

// A combiner is an Op without its type.
type combiner interface{ combine(*step) }

type typedOp[T any] func(acc, in []T)

func (op typedOp[T]) combine(s *step) {
	combine(sys.Slice[T](s.dst), sys.Slice[T](s.src), sys.Slice[T](s.theirs), s.theirsFirst, op)
}

// longestCopyAtStart bounds the work that starting a call does in the caller's goroutine.
const longestCopyAtStart = 32 << 10

func (s *schedule) record(kind stepKind, rank int, dst, src []byte) {
	s.steps = append(s.steps, step{kind: kind, rank: rank, dst: dst, src: src})
}

func (s *schedule) recordCombine(dst, mine, theirs []byte, theirsFirst bool) {
	s.steps, s.behind = append(s.steps, step{kind: combineStep, theirsFirst: theirsFirst, dst: dst, src: mine, theirs: theirs}), true
}

// recordWait notes the point at which the algorithm needs its transfers to have finished.
func (s *schedule) recordWait() {
	if len(s.steps)+len(s.pending) > 0 {
		s.steps, s.behind = append(s.steps, step{kind: waitStep}), true
	}
}

// advance carries out steps, and reports whether all are done. Otherwise it has had to wait past the end of ctx.
func (s *schedule) advance(ctx context.Context) (finished bool) {
	for ; s.next < len(s.steps); s.next++ {
		switch step := &s.steps[s.next]; {
		case step.kind == waitStep:
			if !s.await(ctx) {
				return false
			}
		case s.err != nil:
		case step.kind == sendStep:
			s.isend(step.rank, step.src)
		case step.kind == recvStep:
			s.irecv(step.rank, step.dst)
		case step.kind == copyStep:
			copy(step.dst, step.src)
		default:
			s.combine(step)
		}
	}
	return len(s.pending) == 0 || s.await(ctx)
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
	s.op.combine(step)
	s.combining = false
}

// plan runs an algorithm that could not run when the call started. It waits, so it needs a goroutine of the call's own.
func (s *schedule) plan() {
	algorithm := s.algorithm
	s.later, s.algorithm, s.recorder, s.ctx = false, nil, nil, context.Background()
	s.checkInterrupt()
	if s.err == nil && s.usesTopology {
		s.everyone.discovered()
	}
	s.comm.endDiscovery(&s.call)
	s.recorder = s
	if s.err == nil {
		algorithm()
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
	s.steps, s.next, s.behind, s.op, s.panicked, s.err = s.steps[:0], 0, false, nil, nil, nil
	c.mu.Lock()
	c.leave(&s.call)
	if len(c.spare) < mostSpare {
		c.spare = append(c.spare, s)
	}
	c.mu.Unlock()
	return err
}

// newSchedule needs mu.
func (c *Comm) newSchedule() (s *schedule) {
	if last := len(c.spare) - 1; last >= 0 {
		s, c.spare[last], c.spare = c.spare[last], nil, c.spare[:last]
		return s
	}
	s = &schedule{}
	s.init(c)
	s.recorder, s.overlaps = s, true
	return s
}
