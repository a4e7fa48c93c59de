//go:build verbs && linux && cgo

package verbs

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/volley/volley/btl"
	"github.com/volley/volley/btl/verbs/internal/plan"
	"github.com/volley/volley/cgo/ibverbs"
	"github.com/volley/volley/internal/oob"
	"github.com/volley/volley/internal/oob/inet"
	"github.com/volley/volley/internal/sys"
)

var errLeftOut = errors.New("left out by verbs_devices")

// queryDevice is a variable so that tests can take features from a device.
var queryDevice = (*ibverbs.Context).Query

// A survey finds the ports that a process can use.
type survey struct {
	*transport
	reasons []string // why it passed over each of the others
}

// openDevices succeeds if any port can be used. It starts only the devices of the rails.
func (t *transport) openDevices() error {
	found, release, err := ibverbs.Devices()
	if err != nil {
		return oob.Mark(fmt.Errorf("no RDMA device found: %w", err), btl.ErrInapplicable)
	}
	defer release()
	if len(found) == 0 {
		return oob.Mark(errors.New("no RDMA device found"), btl.ErrInapplicable)
	}
	slices.SortFunc(found, func(a, b ibverbs.Device) int { return strings.Compare(a.Name, b.Name) })
	s := survey{transport: t}
	for _, raw := range found {
		s.addDevice(raw)
	}
	for len(t.ports) > 0 {
		if s.startRails() {
			return nil
		}
	}
	return fmt.Errorf("no RDMA port can be used: %s", strings.Join(s.reasons, "; "))
}

func (s *survey) skip(name string, reason error) {
	s.host.Logger.Debug("verbs passes over a port", "port", name, "reason", reason)
	s.reasons = append(s.reasons, fmt.Sprintf("%s: %v", name, reason))
}

// addDevice keeps a device open if it has a usable port.
func (s *survey) addDevice(raw ibverbs.Device) {
	d, filter := &device{transport: s.transport, name: raw.Name, foreign: map[uint32]*link{}}, s.config.devices
	if err := d.open(raw); err != nil {
		s.skip(d.name, err)
		return
	}
	for number := 1; number <= d.attr.Ports; number++ {
		p := &port{Port: plan.Port{Name: fmt.Sprintf("%s:%d", d.name, number)}, device: d, number: number}
		if filter.Names != nil && (filter.Lists(d.name) || filter.Lists(p.Name)) == filter.Exclude {
			s.skip(p.Name, errLeftOut)
		} else if err := p.refresh(); err != nil {
			s.skip(p.Name, err)
		} else {
			d.ports = append(d.ports, p)
		}
	}
	if d.ports == nil {
		_ = d.close() // it was never used
		return
	}
	d.remoteness = sys.Remoteness(s.config.system, path.Join("sys/class/infiniband", d.name, "device"))
	s.devices, s.ports = append(s.devices, d), append(s.ports, d.ports...)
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
	d.attr, err = queryDevice(d.context)
	if err == nil {
		err = d.transport.watch(d.context.Descriptor(), d.takeEvents)
	}
	if err != nil {
		_ = d.close() // err is the cause
	}
	return err
}

// startRails chooses the rails and starts their devices. If one does not start, it drops that device's ports and returns false.
func (s *survey) startRails() bool {
	s.rails = plan.Nearest(s.ports, func(p *port) int { return p.device.remoteness }, s.host.Self.Rank, s.config.rails)
	s.ports = s.ports[:min(len(s.ports), inet.MaxRails)]
	for _, p := range s.ports[:s.rails] {
		d := p.device
		if err := d.start(); err != nil {
			s.skip(d.name, err)
			s.ports = slices.DeleteFunc(s.ports, func(p *port) bool { return p.device == d })
			return false
		}
	}
	return true
}
