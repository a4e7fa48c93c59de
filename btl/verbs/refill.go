//go:build verbs && linux && cgo

package verbs

import (
	"fmt"

	"github.com/volley/volley/btl/verbs/internal/plan"
	"github.com/volley/volley/cgo/ibverbs"
)

// leastReceives is how many buffers a shared receive queue has for each link, as far as the locked-memory limit allows.
const leastReceives = 4

// refills keeps a device's receive queues full. A poll posts the buffers that the last one emptied, so that a message does not wait
// for that.
type refills struct {
	buffersToPost [ibverbs.PollBatch]ibverbs.Buffer
	takers        [ibverbs.PollBatch]taker // of each
	emptied       int

	receives, wantedReceives int // buffers that belong to the receive queues
	backlog                  int // how many of them have been emptied since a poll last took all that there was
}

// A taker is the link that has emptied a buffer, or nil.
type taker struct {
	link   *link
	credit bool // its peer gets one back
}

func (d *device) noteEmptied(number int32, l *link, credit bool) {
	d.buffersToPost[d.emptied], d.takers[d.emptied] = d.forReceive(number), taker{l, credit}
	d.emptied++
}

// refill returns credits only once their buffers are posted again.
func (d *device) refill() {
	buffers := d.buffersToPost[:d.emptied]
	d.emptied = 0
	if d.srq != nil {
		if err := d.srq.Receive(buffers); err != nil {
			d.fail(err)
		}
	}
	for i := range buffers {
		l, credit := d.takers[i].link, d.takers[i].credit
		d.takers[i] = taker{}
		if l == nil || l.state >= halted {
			continue
		}
		if d.srq == nil {
			l.postReceives(buffers[i : i+1])
		}
		if credit {
			l.owed++
			if l.owesUpdate() {
				d.transport.schedule(l)
			}
		}
	}
}

// noteBacklog follows a poll. The shared queue doubles when peers fill half of it between two looks, and have credit for more.
func (d *device) noteBacklog(more bool) {
	d.backlog += d.emptied
	if d.backlog >= d.receives/2 && d.srq != nil {
		d.wantReceives(min(2*d.receives, d.live*d.sizes.Window))
		d.backlog = 0
	}
	if !more {
		d.backlog = 0
	}
}

// wantReceives has the shared queue grow to count buffers, if it is smaller and may.
func (d *device) wantReceives(count int) {
	d.wantedReceives = max(d.wantedReceives, min(count, d.sizes.MostReceives))
	if d.wantedReceives > d.receives {
		d.grow(d.wantedReceives - d.receives)
	}
}

// addReceives gives the shared queue what it wants of the buffers that have just been added.
func (d *device) addReceives() {
	count := min(d.wantedReceives-d.receives, len(d.free)-leastSends)
	if count > 0 && d.failure == nil {
		if err := d.srq.Receive(d.takeReceives(count)); err != nil {
			d.fail(err)
		}
	}
}

func (d *device) takeReceives(count int) []ibverbs.Buffer {
	d.receives += count
	buffers := make([]ibverbs.Buffer, count)
	for i := range buffers {
		buffers[i] = d.forReceive(d.take())
	}
	return buffers
}

// fillReceiveQueue sees that a new link has buffers to receive into. It is called without the lock.
func (l *link) fillReceiveQueue() error {
	d, do := l.device, l.device.transport.host.Do
	if d.srq != nil {
		do(func() { d.wantReceives(leastReceives * d.live) })
		return nil
	}
	count, filled := d.sizes.Window+plan.SpareReceives, false
	fill := func() {
		filled = true
		l.ownReceives = d.takeReceives(count)
		l.postReceives(l.ownReceives)
	}
	var tooMany bool
	do(func() {
		tooMany = d.receives+count > d.sizes.Completions-d.sizes.Outstanding
		if !tooMany && len(d.free) >= count+d.sizes.Sends {
			fill()
		}
	})
	if tooMany {
		return fmt.Errorf("the completion queue of device %s has no room for another peer's receives", d.name)
	}
	if filled {
		return nil
	}
	return d.explainLockLimit(d.transport.withLockableMemory(func() error {
		s, err := d.makeSlab(count)
		if err == nil {
			do(func() {
				d.adopt(s)
				fill()
			})
		}
		return err
	}))
}

func (l *link) postReceives(buffers []ibverbs.Buffer) {
	if err := l.qp.Receive(buffers); err != nil {
		l.lose(err)
	}
}

// returnReceives needs the queue pair to have been destroyed.
func (l *link) returnReceives() {
	d := l.device
	for _, b := range l.ownReceives {
		d.give(b.Number)
	}
	d.receives -= len(l.ownReceives)
	l.ownReceives = nil
}
