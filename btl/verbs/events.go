//go:build verbs && linux && cgo

package verbs

import (
	"cmp"
	"errors"
	"fmt"
	"syscall"

	"github.com/volley/volley/cgo/ibverbs"
)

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
	case ibverbs.DeviceFatal, ibverbs.SRQError:
		d.fail(errors.New(event.String()))
	case ibverbs.CQError:
		if owner := d.ownerOfCQ(int(subject)); owner != nil {
			owner.fail(errors.New(event.String()))
		}
	case ibverbs.QPFatal, ibverbs.QPRequestError, ibverbs.QPAccessError:
		if l := cmp.Or(d.links[subject], d.foreign[subject]); l != nil {
			l.lose(errors.New(event.String()))
		}
	case ibverbs.LastWQEReached:
		if l := d.links[subject]; l != nil {
			l.lastWQE = true
			l.lose(errors.New("the queue pair is in the error state"))
			d.transport.schedule(l)
		}
	case ibverbs.PortError:
		for l := range d.allLinks() {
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

// ownerOfCQ returns d or one of its children, or nil for a child that is being freed.
func (d *device) ownerOfCQ(descriptor int) *device {
	if d.links != nil && d.cq.Descriptor() == descriptor {
		return d
	}
	for _, l := range d.foreign {
		if l.device.cq.Descriptor() == descriptor {
			return l.device
		}
	}
	return nil
}
