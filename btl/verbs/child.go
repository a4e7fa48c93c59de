//go:build verbs && linux && cgo

package verbs

import (
	"cmp"

	"github.com/volley/volley/btl/verbs/internal/plan"
	"github.com/volley/volley/cgo/ibverbs"
)

// A foreign link has a device to itself, a child of the adapter's. That has its own protection domain, completion queue and buffers,
// and shares only the adapter's events. It lives as long as the link's queue pair.

func (d *device) isChild() bool { return d.parent != nil }

// newForeignQP returns a queue pair on a new child. It is called without the lock, and neither starts d nor empties a cache.
func (d *device) newForeignQP() (*device, *ibverbs.QP, error) {
	child, err := d.newChild()
	if err != nil {
		return nil, nil, err
	}
	var qp *ibverbs.QP
	buffers, err := child.makeQueues()
	if err == nil {
		child.addSlab(buffers)
		qp, err = child.newQP()
	}
	if err != nil {
		_ = child.teardown() // err is the cause
		return nil, nil, child.explainLockLimit(err)
	}
	return child, qp, nil
}

func (d *device) newChild() (*device, error) {
	context, err := d.context.NewDomain()
	if err != nil {
		return nil, err
	}
	c := &device{transport: d.transport, parent: d, name: d.name, context: context, attr: d.attr, sizes: plan.Foreign(), links: map[uint32]*link{}}
	c.attr.MaxReadsIn, c.attr.MaxReadsOut, c.attr.Atomics = 1, 1, false // only the probe reads
	c.asleep = true
	return c, nil
}

// enlist has events and polls reach a child's link, under the lock.
func (d *device) enlist(l *link) error {
	t := d.transport
	d.parent.foreign[l.qp.Number] = l
	t.noteBusy(d)
	return cmp.Or(d.parent.failure, t.watch(d.cq.Descriptor(), func() {
		d.takeNotification()
		t.noteBusy(d)
	}))
}

// delist undoes enlist. Nothing uses the child's queues after that, so it can be freed without the lock.
func (d *device) delist(l *link) {
	d.stopped = true
	delete(d.parent.foreign, l.qp.Number)
	d.transport.forget(d.cq.Descriptor())
}

// A disposal is the job that frees all that a foreign link has had.
type disposal struct {
	link *link
	err  error
}

func (l *link) startDisposal() {
	l.jobs++
	l.poller.startJob(&disposal{link: l})
}

func (job *disposal) Run() {
	job.err = job.link.device.teardown()
	foreignQuota.give()
}

func (job *disposal) Finish() {
	l := job.link
	if job.err != nil {
		l.device.transport.host.Logger.Debug("verbs could not free a foreign link", "path", l.path, "error", job.err)
	}
	l.jobs--
	l.poller.schedule(l)
}
