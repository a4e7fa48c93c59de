//go:build verbs && linux && cgo

package verbs

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/volley/volley/btl/verbs/internal/plan"
	"github.com/volley/volley/cgo/ibverbs"
)

// A port is a rail. Its device's events keep it up to date, under the library's lock.
type port struct {
	plan.Port
	device     *device
	number     int
	pkeyIndex  int
	maxMessage int
}

var errLeftOut = errors.New("left out by verbs_devices")

// probeDevice opens a device, or returns nil if it has no usable port. It calls skip for each port that it cannot use.
func (t *transport) probeDevice(raw ibverbs.Device, skip func(name string, reason error)) *device {
	d := &device{transport: t, name: raw.Name}
	if err := d.open(raw); err != nil {
		skip(d.name, err)
		return nil
	}
	filter := t.config.devices
	for number := 1; number <= d.attr.Ports; number++ {
		p := &port{Port: plan.Port{Name: fmt.Sprintf("%s:%d", d.name, number)}, device: d, number: number}
		if filter.Names != nil && (filter.Lists(d.name) || filter.Lists(p.Name)) == filter.Exclude {
			skip(p.Name, errLeftOut)
		} else if err := p.refresh(); err != nil {
			skip(p.Name, err)
		} else {
			d.ports = append(d.ports, p)
		}
	}
	if d.ports == nil {
		_ = d.close() // it was never used
		return nil
	}
	return d
}

func (d *device) open(raw ibverbs.Device) (err error) {
	filter := d.transport.config.devices
	mentioned := slices.ContainsFunc(filter.Names, func(name string) bool {
		name, _, _ = strings.Cut(name, ":")
		return strings.EqualFold(name, d.name)
	})
	switch {
	case !filter.Allows(d.name) && (filter.Exclude || !mentioned):
		return errLeftOut
	case !raw.InfiniBand:
		return errors.New("it is neither InfiniBand nor RoCE")
	}
	d.context, err = raw.Open()
	if err != nil {
		return err
	}
	d.attr, err = d.context.Query()
	if err == nil && d.attr.MaxSRQWR < plan.LeastReceives {
		err = errors.New("it has no shared receive queues")
	}
	if err != nil {
		_ = d.close() // err is the cause
	}
	return err
}

// refresh reads the port's state and addresses. After an error it has no GID.
func (p *port) refresh() error {
	p.GIDs = nil
	context, config := p.device.context, &p.device.transport.config
	attr, err := context.QueryPort(p.number)
	if err != nil {
		return err
	}
	if !attr.Active {
		return fmt.Errorf("its state is %s, not active", attr.State)
	}
	p.LID, p.NeedsGRH, p.maxMessage = attr.LID, attr.GRHRequired, attr.MaxMessage
	p.MTU, p.Bandwidth = min(attr.MTU, config.mtu), plan.Bandwidth(attr.Width, attr.Speed)

	// RoCE has one partition, and a job may use both kinds of port.
	wanted, pkeys := uint16(0), make([]uint16, 1)
	if config.pkey != 0 && !attr.Ethernet {
		wanted, pkeys = config.pkey, make([]uint16, attr.PKeys)
	}
	for i := range pkeys {
		pkeys[i], err = context.QueryPKey(p.number, i)
		if err != nil {
			return err
		}
	}
	p.pkeyIndex, err = plan.FindPKey(pkeys, wanted)
	if err != nil {
		return err
	}
	p.PKey = pkeys[p.pkeyIndex]

	entries, err := context.QueryGIDs()
	if err != nil {
		return err
	}
	var table []plan.GID
	for _, e := range entries {
		gid := plan.GID{Raw: e.GID, Index: uint8(e.Index), Protocol: plan.RoCEv1}
		if !attr.Ethernet {
			gid.Protocol = plan.InfiniBand
		} else if e.RoCEv2 {
			gid.Protocol = plan.RoCEv2
		}
		if e.Port == p.number && e.Index <= math.MaxUint8 {
			table = append(table, gid)
		}
	}
	p.GIDs, err = config.gids.Pick(table)
	return err
}
