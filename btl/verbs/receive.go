//go:build verbs && linux && cgo

package verbs

import (
	"github.com/volley/volley/btl/verbs/internal/plan"
	"github.com/volley/volley/btl/verbs/internal/wire"
	"github.com/volley/volley/cgo/ibverbs"
)

// A receiveState is a device's state for its completion queue and its receive queue. One call polls the first and
// refills the second, with the buffers that the last poll emptied.
type receiveState struct {
	completions [ibverbs.PollBatch]ibverbs.Completion
	collected   int // completions that have yet to be handled

	emptied      [ibverbs.PollBatch]uint32
	creditOwners [ibverbs.PollBatch]*link // for each of those, the link whose peer gets a credit back, if any
	refills      int

	notifying bool  // the next completion makes the channel readable, or one has
	recent    *link // saves a look-up
}

// collect returns how many completions there are to handle.
func (d *device) collect() int {
	if d.collected > 0 || d.failure != nil {
		return d.collected
	}
	var err error
	d.collected, err = d.queues.Poll(d.emptied[:d.refills], d.completions[:])
	if err != nil {
		d.fail(err)
	}
	// Return credits only now that their buffers are posted again.
	for i, l := range d.creditOwners[:d.refills] {
		d.creditOwners[i] = nil
		if l != nil {
			l.owed++
			if l.owesUpdate() {
				d.transport.schedule(l)
			}
		}
	}
	d.refills = 0
	return d.collected
}

func (d *device) poll() int {
	n := d.collect()
	for i := range n {
		d.complete(&d.completions[i])
	}
	d.collected = 0
	return n
}

// drain handles every completion that there is now.
func (d *device) drain() {
	work := d.poll() // perhaps only those that Arm collected
	for n := ibverbs.PollBatch; n == ibverbs.PollBatch && work < d.sizes.Completions; work += n {
		n = d.poll()
	}
	d.transport.retryStalled()
}

// arm asks for a notification and then polls again, since only a later completion causes one. It reports whether the
// queue is empty.
func (d *device) arm() bool {
	if !d.notifying && d.failure == nil {
		d.notifying = true
		if err := d.queues.Notify(); err != nil {
			d.fail(err)
		}
	}
	return d.collect() == 0
}

func (d *device) takeNotification() {
	d.notifying = false
	if err := d.queues.TakeNotification(); err != nil {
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
	if received {
		d.emptied[d.refills] = number
		d.refills++
	}
	switch {
	case l == nil || l.state == ended:
	case !c.OK():
		if l.state < halted {
			l.lose(c.Err())
		}
	case !received:
		l.retire(c.ID + 1)
	default:
		imm := wire.Immediate(c.Immediate)
		if imm.Kind() != wire.Update {
			d.creditOwners[d.refills-1] = l
		}
		if err := l.receive(imm, d.buffer(int32(number))[:min(c.Length, plan.BufferSize)]); err != nil {
			l.discarding = true
			l.abort(err)
		}
	}
}

// receive handles one SEND.
func (l *link) receive(imm wire.Immediate, message []byte) error {
	l.credits += imm.Credits()
	if l.credits > l.granted || l.sink == nil {
		return wire.ErrCorrupt
	}
	if imm.Pieces() > 0 {
		if err := l.piecesRead(imm.Pieces()); err != nil {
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
	case kind == wire.Offered || kind == wire.Copied:
		return l.receivePiece(kind, message)
	case kind != wire.Frame || len(message) == 0:
		return wire.ErrCorrupt
	case l.discarding:
		return nil
	}
	return l.sink.Deliver(message)
}
