//go:build verbs && linux && cgo

package verbs

import (
	"errors"
	"fmt"
	"slices"
	"syscall"

	"github.com/volley/volley/btl/verbs/internal/plan"
	"github.com/volley/volley/cgo/ibverbs"
	"github.com/volley/volley/internal/sys"
)

// maxInline makes a request 256 bytes on adapters whose requests come in blocks of 64.
const maxInline = 220

// A device is an adapter, with all that its links share. The library's lock guards what changes.
type device struct {
	transport *transport
	name      string
	context   *ibverbs.Context
	attr      ibverbs.DeviceAttr
	ports     []*port
	sizes     plan.Sizes
	inline    int // the longest message that a request itself can hold
	queues    *ibverbs.Queues
	failure   error // that ended the use of the whole device
	memory
	batch
	receiveState

	links       map[uint32]*link // by queue pair, until that is destroyed
	live        int              // those that have not ended
	outstanding int              // requests in their send queues
}

// start makes the queues and fills the receive queue. Whatever it returns, close undoes it.
func (d *device) start(sizes plan.Sizes) error {
	d.sizes, d.links = sizes, map[uint32]*link{}
	if err := d.makeQueues(); err != nil {
		return d.explainLockLimit(err)
	}
	buffers := make([]uint32, sizes.Receives)
	for i := range buffers {
		buffers[i] = uint32(i)
	}
	for some := range slices.Chunk(buffers, ibverbs.PollBatch) {
		if _, err := d.queues.Poll(some, nil); err != nil {
			return err
		}
	}
	return errors.Join(d.transport.watch(d.queues.Descriptor(), d.takeNotification), d.transport.watch(d.context.Descriptor(), d.takeEvents))
}

func (d *device) makeQueues() (err error) {
	if err := d.makePools(); err != nil {
		return err
	}
	buffers := ibverbs.Buffers{Base: sys.Address(d.pools), Size: plan.BufferSize, Count: d.sizes.Receives, Key: d.poolRegion.LocalKey}
	d.queues, err = d.context.NewQueues(d.sizes.Completions, buffers)
	if err != nil {
		return err
	}
	// No verb tells how much inline data a request can hold, so try several sizes.
	for _, d.inline = range [...]int{maxInline, 128, 64, 32, 0} {
		var qp *ibverbs.QP
		qp, err = d.queues.NewQP(d.sizes.Depth, d.inline)
		if err == nil {
			return qp.Close()
		}
	}
	return err
}

func (d *device) close() error {
	var errs []error
	for _, l := range d.links {
		errs = append(errs, l.qp.Close())
	}
	d.unwatch()
	if d.queues != nil {
		errs = append(errs, d.queues.Close())
	}
	errs = append(errs, d.releasePersistent(), d.freePools(), d.context.Close())
	if d.failure != nil {
		return nil // its links have reported that, and a device that is gone refuses everything
	}
	return errors.Join(errs...)
}

func (d *device) unwatch() {
	d.transport.forget(d.context.Descriptor())
	if d.queues != nil {
		d.transport.forget(d.queues.Descriptor())
	}
}

// fail ends the use of the device.
func (d *device) fail(err error) {
	if d.failure == nil {
		d.failure = fmt.Errorf("device %s failed: %w", d.name, err)
		d.unwatch()
		for _, p := range d.ports {
			p.GIDs = nil
		}
		for _, l := range d.links {
			l.lose(d.failure)
		}
	}
}

func (d *device) takeEvents() {
	for d.failure == nil {
		event, subject, err := d.context.NextEvent()
		if errors.Is(err, syscall.EAGAIN) {
			return
		}
		if err != nil {
			d.fail(err)
			return
		}
		d.handle(event, subject)
	}
}

func (d *device) handle(event ibverbs.EventType, subject uint32) {
	switch event {
	case ibverbs.DeviceFatal, ibverbs.CQError, ibverbs.SRQError:
		d.fail(errors.New(event.String()))
	case ibverbs.QPFatal, ibverbs.QPRequestError, ibverbs.QPAccessError:
		if l := d.links[subject]; l != nil {
			l.lose(errors.New(event.String()))
		}
	case ibverbs.LastWQEReached:
		if l := d.links[subject]; l != nil {
			l.lastWQE = true
			l.lose(errors.New("the queue pair is in the error state"))
			d.transport.schedule(l)
		}
	case ibverbs.PortError:
		for _, l := range d.links {
			if l.port.number == int(subject) {
				l.lose(fmt.Errorf("port %s went down", l.port.Name))
			}
		}
		fallthrough
	case ibverbs.PortActive, ibverbs.LIDChange, ibverbs.GIDChange, ibverbs.PKeyChange:
		for _, p := range d.ports {
			err := p.refresh()
			d.transport.host.Logger.Debug("verbs looks at a port again", "event", event, "port", p.Port, "unusable", err)
		}
	}
}
