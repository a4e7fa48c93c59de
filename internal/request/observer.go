package request

import (
	"errors"
	"time"

	"github.com/volley/volley/internal/core"
	"github.com/volley/volley/internal/progress"
)

// An Observer reports the steps of the operations that it is told to follow. It joins them once they
// have started, and makes up for what it has missed, so a layer's fast paths need not know of it.
type Observer struct {
	engine *progress.Engine // its lock guards the rest, and is held around report
	report func(core.Event)
	last   uint64
	spare  *observation
}

// A Matcher is the Owner of a receive. If a match does not finish the
// receive at once, the layer calls [Op.NoteMatch].
type Matcher interface {
	// Matched reports whether a pending receive has its message, and so its Status.
	Matched() bool
}

// An observation ties an Op to its Observer.
type observation struct {
	observer *Observer
	posted   core.Event // its Request is 0 in a claim that has not been taken
	matched  bool
	next     *observation // among the spare ones
}

// NewObserver returns an Observer for the operations of one engine.
func NewObserver(engine *progress.Engine, report func(core.Event)) *Observer {
	return &Observer{engine: engine, report: report}
}

// Post reports an operation that is about to start. The result is for Follow.
func (o *Observer) Post(send bool, status core.Status) core.Event {
	o.engine.Lock()
	defer o.engine.Unlock()
	return o.post(send, status)
}

func (o *Observer) post(send bool, status core.Status) core.Event {
	o.last++
	posted := core.Event{Kind: core.Posted, Time: time.Now(), Request: o.last, Send: send, Status: status}
	o.report(posted)
	return posted
}

// Unexpected reports a message that no receive was waiting for. It needs the lock.
func (o *Observer) Unexpected(status core.Status) {
	o.report(core.Event{Kind: core.Unexpected, Time: time.Now(), Status: status})
}

// Follow reports the further steps of h's operation, and returns h. Nobody else may have h yet. The zero
// Handle stands for a send that has succeeded.
func (o *Observer) Follow(posted core.Event, h Handle) Handle {
	o.engine.Lock()
	defer o.engine.Unlock()
	if !h.pending() {
		status, err := h.fixedResult()
		if !h.fixed() {
			status = h.op.Status
		}
		t := observation{observer: o, posted: posted}
		t.complete(h.op, status, err)
		return h
	}
	o.attach(h.op, posted)
	if m, ok := h.op.owner.(Matcher); ok && m.Matched() {
		h.op.NoteMatch()
	}
	return h
}

// FollowClaim follows the receive that [Handle.Take] makes of a claim.
func (o *Observer) FollowClaim(claim Handle) {
	claim.ifPending(func() { o.attach(claim.op, core.Event{}) })
}

func (o *Observer) attach(op *Op, posted core.Event) {
	t := o.spare
	if t == nil {
		t = &observation{}
	}
	o.spare, op.observation = t.next, t
	*t = observation{observer: o, posted: posted}
}

// taken is called as a claim that is followed turns into a receive.
func (op *Op) taken(room int) {
	t := op.observation
	t.posted = t.observer.post(false, core.Status{Source: op.Status.Source, Tag: op.Status.Tag, Len: room})
	t.match(op)
}

// NoteMatch says that a receive has its message, and its Status.
func (op *Op) NoteMatch() {
	if op.observation != nil {
		op.observation.match(op)
	}
}

func (op *Op) endObservation() {
	t := op.observation
	t.complete(op, op.Status, op.err)
	op.observation, t.next, t.observer.spare = nil, t.observer.spare, t
}

func (t *observation) match(op *Op) {
	if _, sees := op.owner.(Matcher); sees && !t.matched {
		t.matched = true
		t.step(core.Matched, op.Status)
	}
}

func (t *observation) complete(op *Op, status core.Status, err error) {
	switch {
	case err != nil && !errors.Is(err, core.ErrTruncated):
		status = t.posted.Status
		status.Len = 0
	case t.posted.Send:
		status = t.posted.Status
	case op != nil:
		t.match(op)
	}
	t.step(core.Completed, status)
}

func (t *observation) step(kind core.EventKind, status core.Status) {
	if e := t.posted; e.Request != 0 {
		e.Kind, e.Time, e.Status = kind, time.Now(), status
		t.observer.report(e)
	}
}
