//go:build verbs && linux && cgo

package verbs

import (
	"github.com/volley/volley/btl"
	"github.com/volley/volley/btl/verbs/internal/plan"
	"github.com/volley/volley/btl/verbs/internal/wire"
	"github.com/volley/volley/cgo/ibverbs"
)

// A receiveState is a device's state for its completion queue.
type receiveState struct {
	completions [ibverbs.PollBatch]ibverbs.Completion
	collected   int // completions that have yet to be handled

	busyUntil uint64              // the poll
	asleep    bool                // it is a child that is not in the poller's list
	notifying bool                // the next completion makes the channel readable, or one has
	recent    *link               // saves a look-up
	header    [btl.MaxHeader]byte // scratch, so that a stream's does not escape to the heap
	refills
}

// collect returns how many completions there are to handle.
func (d *device) collect(tries int) int {
	if d.collected > 0 || d.failure != nil {
		return d.collected
	}
	if d.emptied > 0 {
		d.refill()
	}
	var err error
	d.collected, err = d.cq.Poll(&d.completions, tries)
	if err != nil {
		d.fail(err)
	}
	return d.collected
}

func (d *device) poll(tries int) int {
	n := d.collect(tries)
	if n == 0 {
		return 0
	}
	for i := range n {
		d.complete(&d.completions[i])
	}
	d.collected = 0
	if !d.isChild() {
		d.transport.latest = d
	}
	d.transport.noteBusy(d)
	if full := n == ibverbs.PollBatch; full || d.backlog > 0 || 2*n >= d.receives {
		d.noteBacklog(full)
	}
	return n
}

// drain handles every completion that there is now.
func (d *device) drain() {
	work := d.poll(1) // perhaps only those that Arm collected
	for n := ibverbs.PollBatch; n == ibverbs.PollBatch && work < d.sizes.Completions; work += n {
		n = d.poll(1)
	}
}

// arm asks for a notification and then polls again, since only a later completion causes one. It reports whether the
// queue is empty.
func (d *device) arm() bool {
	if !d.notifying && d.failure == nil {
		d.notifying = true
		if err := d.cq.Notify(); err != nil {
			d.fail(err)
		}
	}
	return d.collect(1) == 0
}

func (d *device) takeNotification() {
	d.notifying = false
	if err := d.cq.TakeNotification(); err != nil {
		d.fail(err)
	}
}

func (d *device) complete(c *ibverbs.Completion) {
	l := d.recent
	if l == nil || l.qp.Number != c.QP {
		l = d.links[c.QP]
		d.recent = l
	}
	number, received := c.Buffer()
	imm := wire.Immediate(c.Immediate)
	if received && (c.OK() || d.srq != nil) { // a queue pair's own queue would only flush it again
		d.noteEmptied(number, l, c.OK() && imm.Kind() != wire.Update)
	}
	switch {
	case l == nil || l.state == ended:
		return
	case c.ID == flushID:
		l.finishFlush()
	case !c.OK():
		if l.state < halted {
			l.unanswered = l.unanswered || c.Unanswered()
			l.lose(c.Err())
		}
	case !received:
		l.retire(c.ID + 1)
	case l.state == joining:
		l.lose(wire.ErrCorrupt)
	default:
		if err := l.receive(imm, d.buffers[number].bytes[:min(c.Length, plan.BufferSize)]); err != nil {
			l.discarding = true
			l.abort(err)
		}
	}
	l.retry()
}

// receive handles one SEND.
func (l *link) receive(imm wire.Immediate, message []byte) error {
	l.credits += imm.Credits()
	if l.credits > l.granted {
		return wire.ErrCorrupt
	}
	if imm.Read() > 0 {
		if err := l.offersRead(imm.Read()); err != nil {
			return err
		}
	}
	kind := imm.Kind()
	if kind == wire.Update {
		return nil
	}
	l.received++
	if l.gotGoodbye {
		l.poller.schedule(l)
	}
	switch {
	case kind != wire.Frame:
		return l.receiveStream(kind, message)
	case len(message) == 0:
		return wire.ErrCorrupt
	case l.discarding:
		return nil
	}
	return l.sink.Deliver(message)
}
