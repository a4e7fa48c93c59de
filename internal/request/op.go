// Package request is the life of an operation as a caller sees it: completion, waiting, cancelling
// and recycling. Every message layer builds its operations on it.
package request

import (
	"context"
	"errors"

	"github.com/volley/volley/internal/core"
	"github.com/volley/volley/internal/progress"
)

// An Owner is the message layer's half of an operation. It is called with the engine's lock held.
type Owner interface {
	// Withdraw tries to finish a pending operation with ErrCanceled, now or later.
	Withdraw()
	// Describe wraps err in an OpError for this operation.
	Describe(err error) error
	// Recycle takes the operation back once its result has been collected.
	Recycle()
}

// An Op is embedded in its Owner, and stays with one engine for good. Its methods need that
// engine's lock.
type Op struct {
	Status core.Status

	engine      *progress.Engine // nil if the Op is only a result, which never changes
	owner       Owner
	task        *Task // if it is part of one
	generation  uint64
	done        bool
	abandoned   bool
	position    uint32 // its place in the slice that hints is for, or 0 if it is not to be reported there
	err         error
	waiter      *progress.Waiter
	signal      chan struct{}
	after       func()
	hints       *hints       // of the last long slice that it was in; it outlives the operation
	observation *observation // nil unless an Observer follows it
}

// Init binds a new Op.
func (op *Op) Init(engine *progress.Engine, owner Owner) { op.engine, op.owner = engine, owner }

// Handle refers to the operation until its result is collected.
func (op *Op) Handle() Handle { return Handle{op, op.generation} }

// Finish completes the operation with its Status and err.
func (op *Op) Finish(err error) {
	op.done, op.err = true, err
	if op.observation != nil {
		op.endObservation()
	}
	if w := op.waiter; w != nil {
		op.waiter = nil
		if err == nil {
			op.engine.Signal(w)
		} else {
			op.engine.Interrupt(w)
		}
	}
	if op.position != 0 {
		op.leaveHint()
	}
	if op.signal != nil {
		close(op.signal)
		op.signal = nil
		op.engine.Unwatch()
		op.engine.Readied()
	}
	if op.after != nil {
		go op.after()
		op.after = nil
		op.engine.Readied()
	}
	if op.abandoned {
		_, _ = op.Collect()
	}
}

// Unwatched reports whether nobody has to be told when the operation finishes.
func (op *Op) Unwatched() bool {
	return op.observation == nil && op.waiter == nil && op.signal == nil && op.after == nil && !op.abandoned && op.position == 0
}

// FinishUnwatched is the quick form of Finish(nil), for an operation that is Unwatched.
func (op *Op) FinishUnwatched(status core.Status) { op.Status, op.done = status, true }

// Abandon says that nobody wants the result of a pending operation, so that Finish recycles it.
func (op *Op) Abandon() { op.abandoned = true }

// Finished reports whether the operation has a result that is yet to be collected.
func (op *Op) Finished() bool { return op.done }

// Err returns the error of a finished operation.
func (op *Op) Err() error { return op.err }

// Reopen makes a finished operation pending again.
func (op *Op) Reopen() { op.done = false }

// Collect returns the result of a finished operation, and recycles it.
func (op *Op) Collect() (core.Status, error) {
	status, err := op.Status, op.err
	op.recycle()
	return status, err
}

func (op *Op) recycle() {
	op.generation++
	op.Status, op.done, op.abandoned, op.err = core.Status{}, false, false, nil
	op.owner.Recycle()
}

// Block returns once the operation has finished. If ctx ends first it is withdrawn, and if that
// works its error is ctx's.
func (op *Op) Block(ctx context.Context) {
	op.wait(ctx)
	if op.done {
		return
	}
	op.owner.Withdraw()
	op.wait(context.Background())
	if errors.Is(op.err, core.ErrCanceled) {
		op.err = op.owner.Describe(ctx.Err())
	}
}

func (op *Op) wait(ctx context.Context) {
	if !op.done && op.engine.Patient() { // which saves calls on the path of a reply that comes at once
		op.engine.PollBriefly()
	}
	if !op.done {
		op.waitLong(ctx)
	}
}

func (op *Op) waitLong(ctx context.Context) {
	w := op.engine.NewWaiter()
	w.Expect()
	op.waiter = w
	op.engine.Wait(ctx, w)
	op.forget(w)
}

func (op *Op) forget(w *progress.Waiter) {
	if op.waiter == w {
		op.waiter = nil
	}
}
