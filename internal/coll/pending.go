package coll

import (
	"context"

	"github.com/volley/volley/internal/core"
	"github.com/volley/volley/internal/progress"
	"github.com/volley/volley/internal/request"
	"github.com/volley/volley/internal/sys"
)

// Pending has the requests of one process's non-blocking calls. The engine's lock guards it.
type Pending struct {
	engine   *progress.Engine
	requests []*pendingCall // those that are unfinished
	spare    []*pendingCall
	buffers  sys.Buffers
}

// NewPending returns an empty Pending.
func NewPending(engine *progress.Engine) *Pending { return &Pending{engine: engine} }

// Uses reports whether a call that has not finished has a buffer in memory. It needs the engine's lock.
func (p *Pending) Uses(memory []byte) bool {
	return p.buffers.AnyIn(memory, func(visit func(*[]byte)) (places int) {
		for _, r := range p.requests {
			visit(&r.send)
			visit(&r.recv)
		}
		return 0
	})
}

// launch is for a caller that is about to wait for earlier calls, but not in the engine.
func (p *Pending) launch() {
	p.engine.Lock()
	defer p.engine.Unlock()
	p.engine.LaunchDeferred()
}

// A pendingCall is the request for a schedule, which it outlives.
type pendingCall struct {
	request.Task
	pool       *Pending
	index      int // in requests
	schedule   *schedule
	comm       *Comm
	kind       Kind
	number     uint64
	send, recv []byte
}

// newRequest needs the engine's lock.
func (p *Pending) newRequest(s *schedule) (r *pendingCall) {
	if last := len(p.spare) - 1; last >= 0 {
		r, p.spare[last], p.spare = p.spare[last], nil, p.spare[:last]
	} else {
		r = &pendingCall{pool: p}
		r.Init(p.engine, r)
	}
	r.schedule, r.comm, r.kind, r.number, r.send, r.recv = s, s.comm, s.kind, s.number, s.send, s.recv
	r.index, p.requests = len(p.requests), append(p.requests, r)
	p.buffers.Note(&r.send)
	p.buffers.Note(&r.recv)
	return r
}

// Advance implements request.Compound.
func (r *pendingCall) Advance(ctx context.Context) (finished bool, err error) {
	if r.schedule.later {
		r.schedule.plan()
	}
	if !r.schedule.advance(ctx) {
		return false, nil
	}
	return true, r.schedule.finish()
}

// Finishing implements request.Compound.
func (r *pendingCall) Finishing() {
	p := r.pool
	last := len(p.requests) - 1
	moved := p.requests[last]
	moved.index, p.requests[r.index] = r.index, moved
	p.requests[last], p.requests = nil, p.requests[:last]
	r.schedule, r.send, r.recv = nil, nil, nil
}

// Withdraw implements request.Owner. The schedule may have finished, and belong to another call, so both marks are numbers.
func (r *pendingCall) Withdraw() {
	if canceled := &r.schedule.canceled; canceled.Load() < r.number {
		canceled.Store(r.number)
		go r.comm.leaveEarly(&r.schedule.call, r.number) // Comm.mu comes before the engine's lock
	}
}

// Describe implements request.Owner.
func (r *pendingCall) Describe(err error) error { return r.comm.describe(r.kind, core.ProcNull, err) }

// Recycle implements request.Owner.
func (r *pendingCall) Recycle() {
	r.comm = nil
	if len(r.pool.spare) < mostSpare {
		r.pool.spare = append(r.pool.spare, r)
	}
}
