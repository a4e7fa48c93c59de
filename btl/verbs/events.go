//go:build verbs && linux && cgo

package verbs

import (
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
