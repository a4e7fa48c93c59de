//go:build verbs && linux && cgo

package verbs

import (
	"github.com/volley/volley/btl/verbs/internal/plan"
	"github.com/volley/volley/btl/verbs/internal/wire"
	"github.com/volley/volley/cgo/ibverbs"
)

// An inbox is a device's traffic with its completion queue and its receive queue. The call that
// polls the one refills the other, with the buffers that the last poll emptied.
type inbox struct {
	completions [ibverbs.PollBatch]ibverbs.Completion
	collected   int // completions that have yet to be handled

	emptied   [ibverbs.PollBatch]uint32
	creditors [ibverbs.PollBatch]*link // whose credit each of those stands for, if any
	refills   int

	notifying bool  // the next completion makes the channel readable, or one has
	recent    *link // saves a look-up
}

// collect returns how many completions there are to handle.
func (d *device) collect() int {
	if d.collected > 0 || d.failure != nil {
		return d.collected
	}
	var err error
	if d.collected, err = d.queues.Poll(d.emptied[:d.refills], d.completions[:]); err != nil {
		d.fail(err)
	}
	// Only now is there a buffer behind the credit.
	for i, l := range d.creditors[:d.refills] {
		if d.creditors[i] = nil; l != nil {
			if l.owed++; l.owesNotice() {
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

// arm looks again after asking for a notification, which only a later completion causes.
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
		label := wire.Label(c.Immediate)
		if label.Kind() != wire.Notice {
			d.creditors[d.refills-1] = l
		}
		if err := l.receive(label, d.buffer(int32(number))[:min(c.Length, plan.BufferSize)]); err != nil {
			l.deaf = true
			l.abort(err)
		}
	}
}

// receive handles one SEND.
func (l *link) receive(label wire.Label, message []byte) error {
	if l.credits += label.Credits(); l.credits > l.granted || l.sink == nil {
		return wire.ErrCorrupt
	}
	if label.Pieces() > 0 {
		if err := l.piecesRead(label.Pieces()); err != nil {
			return err
		}
	}
	kind := label.Kind()
	if kind == wire.Notice {
		return nil
	}
	if l.received++; l.parted {
		l.poller.schedule(l)
	}
	switch {
	case kind == wire.Offered || kind == wire.Copied:
		return l.receivePiece(kind, message)
	case kind != wire.Frame || len(message) == 0:
		return wire.ErrCorrupt
	case l.deaf:
		return nil
	}
	return l.sink.Deliver(message)
}
