//go:build verbs && linux && cgo

package verbs

import (
	"errors"
	"fmt"
	"iter"

	"github.com/volley/volley/btl/verbs/internal/plan"
	"github.com/volley/volley/btl/verbs/internal/regcache"
	"github.com/volley/volley/cgo/ibverbs"
	"github.com/volley/volley/internal/sys"
)

// maxInline makes a request 256 bytes on adapters whose requests come in blocks of 64.
const maxInline = 220

// A device is an adapter, with all that its links share. Until it is started it is only open, so a spare locks no memory and is
// never polled. The library's lock guards what changes after that.
type device struct {
	transport  *transport
	name       string
	context    *ibverbs.Context
	attr       ibverbs.DeviceAttr
	remoteness int
	ports      []*port
	failure    error // that ended the use of the whole device
	stopped    bool  // it is about to be freed

	parent  *device          // nil unless it is a child
	foreign map[uint32]*link // those of its children, by queue pair

	started bool // the lock of the transport's blocks guards this
	sizes   plan.Sizes
	inline  int // how much inline data a queue pair may ask for
	cq      *ibverbs.CQ
	srq     *ibverbs.SRQ // nil if each link has its own receive queue
	probed  probeMemory
	pool
	memory
	batch
	receiveState

	links       map[uint32]*link // by queue pair, until that is destroyed
	live        int              // those that have not ended
	outstanding int              // requests in their send queues
	starved     []*link          // those that wait for what other links hold
}

// start makes the queues and fills the receive queue, unless that has been done. It is called without the lock.
func (d *device) start() error {
	t := d.transport
	t.blocks.mu.Lock()
	defer t.blocks.mu.Unlock()
	if d.started {
		return nil
	}
	// One more device than the rails may start, as their spare.
	lockable := sys.LockLimit() / min(len(t.devices), t.rails+1)
	limits := plan.Device{MaxSends: d.attr.MaxQPWR - 1, MaxReceives: d.attr.MaxSRQWR, MaxCompletions: d.attr.MaxCQE}
	d.sizes = plan.Fit(limits, lockable, t.config.buffers, t.host.Peers)
	var first slab
	err := t.withLockableMemory(func() (err error) {
		first, err = d.makeQueues()
		return err
	})
	if err != nil {
		return d.explainLockLimit(err)
	}
	t.host.Do(func() {
		d.links, d.cache = map[uint32]*link{}, regcache.New[*region](min(d.sizes.Callers, longestRegion), t.host.Wake)
		d.addSlab(first)
		d.wantedReceives = d.sizes.Receives
		d.addReceives()
		if err := t.watch(d.cq.Descriptor(), d.takeNotification); err != nil {
			d.fail(err)
		}
	})
	d.started = true
	d.registerBlocks()
	return nil
}

// makeQueues keeps what it has made, so that it can be called again after an error.
func (d *device) makeQueues() (first slab, err error) {
	if d.cq == nil {
		d.cq, err = d.context.NewCQ(d.sizes.Completions)
	}
	if err == nil && d.sizes.Shared && d.srq == nil {
		d.srq, err = d.context.NewSRQ(d.sizes.MostReceives)
	}
	if err == nil {
		err = d.findInline()
	}
	if err == nil && d.probed.address == 0 {
		err = d.makeProbeMemory()
	}
	if err != nil {
		return first, err
	}
	return d.makeFirstSlab()
}

// findInline tries several sizes, since no verb tells how much inline data a request can hold.
func (d *device) findInline() (err error) {
	for _, d.inline = range [...]int{maxInline, 128, 64, 32, 0} {
		var qp *ibverbs.QP
		qp, err = d.newQP()
		if err == nil {
			return qp.Close()
		}
	}
	return err
}

// newQP leaves room for the request that flushes it.
func (d *device) newQP() (*ibverbs.QP, error) {
	return d.context.NewQP(d.cq, d.srq, ibverbs.QPSizes{Sends: d.sizes.Depth + 1, Receives: d.sizes.Window + plan.SpareReceives, Inline: d.inline})
}

// newJobQP returns a queue pair on d itself, which it starts. It is called without the lock.
func (d *device) newJobQP() (*device, *ibverbs.QP, error) {
	if err := d.start(); err != nil {
		return nil, nil, err
	}
	var qp *ibverbs.QP
	err := d.transport.withLockableMemory(func() (err error) {
		qp, err = d.newQP()
		return err
	})
	return d, qp, d.explainLockLimit(err)
}

// allLinks yields the device's own links, and those of its children.
func (d *device) allLinks() iter.Seq[*link] {
	return func(yield func(*link) bool) {
		for _, links := range [...]map[uint32]*link{d.links, d.foreign} {
			for _, l := range links {
				if !yield(l) {
					return
				}
			}
		}
	}
}

// stop comes before close, under the lock. A job that finishes later then changes nothing.
func (d *device) stop() {
	d.stopped = true
	if d.refused != nil {
		d.refused.Stop()
	}
	if d.cache != nil {
		d.cache.Clear()
	}
}

func (d *device) close() error {
	d.transport.forget(d.context.Descriptor())
	if d.cq != nil {
		d.transport.forget(d.cq.Descriptor())
	}
	return d.teardown()
}

// teardown needs no lock, once the poller has forgotten the device.
func (d *device) teardown() error {
	var errs []error
	for _, l := range d.links {
		errs = append(errs, l.qp.Close())
	}
	if d.srq != nil {
		errs = append(errs, d.srq.Close())
	}
	if d.cq != nil {
		errs = append(errs, d.cq.Close())
	}
	errs = append(errs, d.context.Close())
	d.unmapSlabs()
	if d.failure != nil {
		return nil // its links have reported that, and a device that is gone refuses everything
	}
	return errors.Join(errs...)
}

// fail ends the use of the device, and of its children.
func (d *device) fail(err error) {
	if d.failure != nil || d.stopped {
		return
	}
	d.failure = fmt.Errorf("device %s failed: %w", d.name, err)
	if !d.isChild() {
		d.transport.forget(d.context.Descriptor())
	}
	if d.links != nil {
		d.transport.forget(d.cq.Descriptor())
	}
	for _, p := range d.ports {
		p.GIDs = nil
	}
	for _, l := range d.links {
		l.lose(d.failure)
	}
	for _, l := range d.foreign {
		l.device.fail(err)
	}
}
