package request

import (
	"context"
	"fmt"

	"github.com/volley/volley/internal/core"
)

// A Handle refers to one use of an Op. The zero Handle stands for no operation. Its methods take
// the engine's lock.
type Handle struct {
	op  *Op
	gen uint64
}

var (
	errCollected = misuse("wait", "the request's result has been collected already")
	errTwoWaits  = misuse("wait", "another goroutine is waiting for the request")
	errTaken     = misuse("recv", "the message has been taken already, or did not come from Mprobe")
)

func misuse(op, cause string) error {
	return &core.OpError{Op: op, Rank: core.ProcNull, Tag: core.AnyTag, Err: core.Invalidf("%s", cause)}
}

// Result returns a Handle to an operation that finished as it began.
func Result(status core.Status, err error) Handle {
	return Handle{op: &Op{Status: status, err: err, done: true}}
}

// Sent makes Handles to sends that finished as they began, at no cost: the tag and the length
// are stored in the Handle.
type Sent struct{ op Op }

// NewSent returns the Sent for sends from source.
func NewSent(source int) *Sent { return &Sent{Op{Status: core.Status{Source: source}, done: true}} }

// Handle returns the Handle to a send of length bytes, which must fit in 32 bits.
func (s *Sent) Handle(tag, length int) Handle { return Handle{&s.op, uint64(tag)<<32 | uint64(length)} }

// fixed reports whether h's result is there to be read without a lock.
func (h Handle) fixed() bool { return h.op == nil || h.op.engine == nil }

// WasSent reports whether h is to an operation that succeeded as it began, and so needs no collecting.
func (h Handle) WasSent() bool { return h.op != nil && h.op.engine == nil && h.op.err == nil }

func (h Handle) fixedResult() (core.Status, error) {
	if h.op == nil {
		return core.Status{}, nil
	}
	status := h.op.Status
	status.Tag += int(h.gen >> 32)
	status.Len += int(uint32(h.gen))
	return status, h.op.err
}

// pending needs the lock, unless h is fixed.
func (h Handle) pending() bool { return !h.fixed() && h.gen == h.op.generation && !h.op.done }

// collect needs the lock, unless h is fixed. h must not be pending.
func (h Handle) collect() (core.Status, error) {
	switch {
	case h.fixed():
		return h.fixedResult()
	case h.gen != h.op.generation:
		return core.Status{}, errCollected
	}
	status, err := h.op.Collect()
	return status, raise(err)
}

func (h Handle) errPending(ctx context.Context) error {
	return h.op.owner.Describe(fmt.Errorf("%w: %w", core.ErrPending, ctx.Err()))
}

// Wait collects the result. If ctx ends first, the operation goes on.
func (h Handle) Wait(ctx context.Context) (core.Status, error) {
	if h.fixed() {
		return h.fixedResult()
	}
	h.op.engine.Lock()
	defer h.op.engine.Unlock()
	if h.pending() {
		if h.op.waiter != nil {
			return core.Status{}, errTwoWaits
		}
		if h.op.task == nil || !h.op.task.runIfFree(ctx) {
			h.op.wait(ctx)
		}
		if h.pending() {
			return core.Status{}, h.errPending(ctx)
		}
	}
	return h.collect()
}

// Await is Wait for a [Compound]'s Advance, and takes its context. Nobody else may have h.
func (h Handle) Await(ctx context.Context) (status core.Status, done bool, err error) {
	if h.fixed() || ctx == NoWait {
		return h.Test()
	}
	h.op.engine.Lock()
	defer h.op.engine.Unlock()
	h.op.wait(ctx)
	if !h.op.done {
		return core.Status{}, false, nil
	}
	status, err = h.op.Collect()
	return status, true, err
}

// Block collects the result, by the rules of [Op.Block]. Nobody else may have h.
func (h Handle) Block(ctx context.Context) (core.Status, error) {
	if h.fixed() {
		return h.fixedResult()
	}
	h.op.engine.Lock()
	defer h.op.engine.Unlock()
	h.op.Block(ctx)
	return h.op.Collect()
}

// Test makes progress, and collects the result if there is one.
func (h Handle) Test() (status core.Status, done bool, err error) {
	if !h.fixed() {
		h.op.engine.Lock()
		defer h.op.engine.Unlock()
		if h.pending() {
			h.op.engine.Poll()
		}
		if h.op.task != nil && h.pending() {
			h.op.task.test()
		}
		if h.pending() {
			return core.Status{}, false, nil
		}
	}
	status, err = h.collect()
	return status, true, err
}

// ifPending calls f, with the lock held, if the operation has not finished.
func (h Handle) ifPending(f func()) bool {
	if h.fixed() {
		return false
	}
	h.op.engine.Lock()
	defer h.op.engine.Unlock()
	pending := h.pending()
	if pending {
		f()
	}
	return pending
}

// Pending reports whether the operation has yet to finish.
func (h Handle) Pending() bool { return h.ifPending(func() {}) }

// Cancel asks to withdraw the operation.
func (h Handle) Cancel() { h.ifPending(func() { h.op.owner.Withdraw() }) }

var closedChannel = func() chan struct{} {
	c := make(chan struct{})
	close(c)
	return c
}()

// Done returns a channel that is closed once the operation has finished.
func (h Handle) Done() <-chan struct{} {
	signal := closedChannel
	h.ifPending(func() {
		if h.op.signal == nil {
			h.op.signal = make(chan struct{})
			h.op.engine.Watch()
		}
		signal = h.op.signal
	})
	return signal
}

// AfterFunc has f called in a goroutine of its own once the operation has finished. Unlike Wait and
// Done it asks for no progress, so an operation that stays pending costs other waiters nothing. In
// return, f can be as late as the background goroutine. An operation takes one f.
func (h Handle) AfterFunc(f func()) {
	if !h.ifPending(func() { h.op.after = f }) {
		go f()
	}
}

// A Claim is the Owner of an operation that holds a message and has yet to be given a buffer.
type Claim interface {
	// Take starts the receive. With discard set, there is no buffer and no result.
	Take(buf []byte, discard bool)
}

// Take spends a Handle to a Claim, and returns one to the receive.
func (h Handle) Take(buf []byte, discard bool) Handle {
	if h.op != nil && h.fixed() {
		return h
	}
	var taken Handle
	if !h.ifPending(func() {
		h.op.generation++
		taken = h.op.Handle()
		h.op.abandoned = discard
		if h.op.observation != nil && !discard {
			h.op.taken(len(buf))
		}
		h.op.owner.(Claim).Take(buf, discard)
	}) {
		return Result(core.Status{}, errTaken)
	}
	return taken
}
