package coll

import (
	"context"
	"slices"

	"github.com/volley/volley/internal/request"
)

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
