package coll

import (
	"context"

	"github.com/volley/volley/internal/core"
)

// Calls are numbered in the order in which they start, which is the same at all members. Several may be unfinished, and their tags
// keep their messages apart:
//
//	| digest: 17 bits | number: 6 bits |
//
// A call is postponed while an earlier one with the same tag is unfinished, or mostRunning earlier ones are, which bounds goroutines
// and scratch memory. The digest covers all calls so far, so that a disagreement which one call has not noticed fails the next.
const (
	numberBits  = 6
	digestBits  = 17
	mostRunning = 1 << numberBits
)

func tagOf(number, digest uint64) int {
	return int(digest>>(64-digestBits)<<numberBits | number%mostRunning)
}

// order is a communicator's record of its calls. Comm.mu guards it.
type order struct {
	started        uint64 // calls so far
	digest         uint64 // of them all
	oldest, newest *call  // of those that are unfinished
	postponed      int    // of those
	discoverer     *call  // a non-blocking call that is finding the topology, for which later ones are postponed
	blocked        bool   // a blocking call is in progress
}

var (
	errOverlap = core.Invalidf("another goroutine is in a blocking collective on this communicator; use Dup to overlap them")
	errInter   = core.Invalidf("not possible on an intercommunicator")
)

// Refuses returns an error if the communicator does not support this kind of call. It changes nothing.
func (c *Comm) Refuses(kind Kind) error {
	if c.Inter && kind != barrier && kind != Dup && kind != Merge {
		return c.describe(kind, core.ProcNull, errInter)
	}
	return nil
}

// NextCall returns the number that the next call will have, which is the same at all members.
func (c *Comm) NextCall() uint64 {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.started + 1
}

// begin starts a blocking call, which the caller must end. If invalid is not nil, this member abandons the call at once. If ok
// is false, the caller must skip the algorithm.
func (c *Comm) begin(ctx context.Context, kind Kind, arguments uint64, invalid error) (t *team, ok bool) {
	c.prepare()
	c.mu.Lock()
	if c.blocked || c.Inter && c.Refuses(kind) != nil {
		return &team{call: &call{err: c.refuse(kind)}}, false
	}
	call := &c.blocking
	c.blocked = true
	cause := c.enter(call, kind, arguments)
	var admitted chan struct{}
	call.overlaps = call.older != nil
	if call.overlaps && !c.mayRun(call) {
		admitted = c.postponeBlocking()
	}
	c.mu.Unlock()

	call.ctx = ctx
	if admitted != nil && invalid == nil {
		c.Pending.launch()
		select {
		case <-admitted:
			call.checkInterrupt()
		case <-ctx.Done():
		}
	}
	if ended := ctx.Err(); invalid != nil || cause != nil || ended != nil {
		call.failAtStart(invalid, cause, ended)
	}
	return &call.everyone, call.err == nil
}

// prepare guesses that a call will first send where the last one did, as those of a loop do. The message's way is then made ready
// while the call is set up.
func (c *Comm) prepare() { c.Messages.Prepare(int(c.firstPeer.Load())) }

func (c *Comm) postponeBlocking() (admitted chan struct{}) {
	admitted = make(chan struct{})
	c.postpone(&c.blocking, func() { close(admitted) })
	return admitted
}

// refuse releases mu, and returns the error of a call that gets no number.
func (c *Comm) refuse(kind Kind) error {
	c.mu.Unlock()
	if err := c.Refuses(kind); err != nil {
		return err
	}
	c.Abandon() // the other members could not tell this member's two calls apart
	return c.describe(kind, core.ProcNull, errOverlap)
}

// enter numbers a call, and returns why it cannot finish, if that is known. The caller holds mu.
func (c *Comm) enter(call *call, kind Kind, arguments uint64) (cause error) {
	c.started++
	c.digest = mix(mix(c.digest+c.started<<8, uint64(kind)), arguments)
	call.kind, call.number, call.digest, call.tag = kind, c.started, c.digest, tagOf(c.started, c.digest)
	call.older, call.hasSent = c.newest, false
	if call.older == nil {
		c.oldest = call
	} else {
		call.older.newer = call
	}
	c.newest = call
	if c.started >= c.brokenFrom {
		return c.cause
	}
	if !c.watchdog.running {
		c.watchdog.start()
	}
	return nil
}

// failAtStart fails a call for the first of these that is not nil: a bad argument, an earlier call's failure, and its context's end.
func (c *call) failAtStart(invalid, cause, ended error) {
	switch {
	case invalid != nil:
		c.fail(invalid)
	case cause != nil:
		c.failBecause(cause)
	case ended != nil:
		c.fail(ended)
	}
}

// mayRun needs mu. A call that cannot finish may run, since it then sends nothing.
func (c *Comm) mayRun(call *call) bool { return call.number >= c.brokenFrom || c.mayRunInOrder(call) }

func (c *Comm) mayRunInOrder(call *call) bool { return c.discoverer == nil && c.hasTurn(call) }

// hasTurn reports whether the earlier calls leave a call its tag, and room to run. Calls get their turns in order, so that all
// members find the topology in the same one, and keep them.
func (c *Comm) hasTurn(call *call) bool {
	if call.number-c.oldest.number < mostRunning {
		return true
	}
	for earlier, count := c.oldest, 1; earlier != call; earlier, count = earlier.newer, count+1 {
		if count == mostRunning || earlier.tag == call.tag || earlier.admit != nil {
			return false
		}
	}
	return true
}

// postpone has admit called, with mu held, once the call may run.
func (c *Comm) postpone(call *call, admit func()) {
	call.admit = admit
	c.postponed++
}

func (c *Comm) admit(call *call) {
	if admit := call.admit; admit != nil {
		call.admit = nil
		c.postponed--
		admit()
	}
}

// admitInOrder admits the postponed calls that may now run. The caller holds mu.
func (c *Comm) admitInOrder() {
	for next, count := c.oldest, 0; next != nil && count < mostRunning; next, count = next.newer, count+1 {
		if next.admit == nil {
			continue
		}
		if !c.mayRunInOrder(next) {
			return
		}
		c.admit(next)
	}
}

// endDiscovery lets later calls run, if they were postponed for this one to find the topology.
func (c *Comm) endDiscovery(call *call) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.discoverer == call {
		c.discoverer = nil
		c.admitInOrder()
	}
}

// leave takes a call that has finished out of the order. The caller holds mu.
func (c *Comm) leave(call *call) {
	if call.older == nil {
		c.oldest = call.newer
	} else {
		call.older.newer = call.newer
	}
	if call.newer == nil {
		c.newest = call.older
	} else {
		call.newer.older = call.older
	}
	call.older, call.newer = nil, nil
	if c.postponed > 0 {
		c.admit(call) // it has given up waiting
		c.admitInOrder()
	}
	if c.cause != nil {
		c.failIfReached()
	}
}

// unfinished returns the call that has a number, or nil. The caller holds mu.
func (c *Comm) unfinished(number uint64) *call {
	for call := c.oldest; call != nil && call.number <= number; call = call.newer {
		if call.number == number {
			return call
		}
	}
	return nil
}

// interrupt has a call fail soon, and leaves the earlier ones alone. The caller holds mu.
//
// The call's goroutine looks at interrupted after it has started its transfers, and before it waits for them. So either it sees
// the mark, or the transfers are withdrawn here.
func (c *Comm) interrupt(call *call) {
	if call.interrupted.Swap(call.number) == call.number {
		return
	}
	if c.hasTurn(call) {
		c.Messages.Withdraw(core.AnySource, call.tag)
	}
	c.admit(call)
}

// leaveEarly interrupts a call, unless it has finished. It may then stand for another, with a higher number.
func (c *Comm) leaveEarly(call *call, number uint64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if call.number == number && (call.older != nil || call == c.oldest) {
		c.interrupt(call)
	}
}

// interruptBroken interrupts the calls that cannot finish. The caller holds mu.
func (c *Comm) interruptBroken() {
	for call := c.newest; call != nil && call.number >= c.brokenFrom; call = call.older {
		c.interrupt(call)
	}
}

// end finishes a blocking call, and returns its error.
func (c *call) end() error {
	if len(c.pending) > 0 {
		c.wait()
	}
	c.releaseScratch()
	err := c.err
	if comm := c.comm; comm != nil && c == &comm.blocking {
		c.ctx, c.err = nil, nil
		comm.mu.Lock()
		comm.blocked = false
		comm.leave(c)
		comm.mu.Unlock()
	}
	return err
}
