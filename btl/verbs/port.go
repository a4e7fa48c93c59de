//go:build verbs && linux && cgo

package verbs

import (
	"cmp"
	"fmt"
	"io/fs"
	"math"
	"net"
	"net/netip"
	"time"

	"github.com/volley/volley/btl/verbs/internal/plan"
	"github.com/volley/volley/cgo/ibverbs"
)

// suspicionTime is how long a port that got no answer comes after the others.
const suspicionTime = time.Minute

// A port is one end of paths. Its device's events keep it up to date, under the library's lock.
type port struct {
	plan.Port
	device       *device
	number       int
	pkeyIndex    int
	maxMessage   int
	trafficClass int

	links        int // the job's that are attached, and have not ended
	suspectUntil time.Time
}

func (p *port) isUp() bool { return len(p.GIDs) > 0 }

// describe returns what a peer is told.
func (p *port) describe() plan.Port {
	described := p.Port
	described.Suspect = p.links == 0 && time.Now().Before(p.suspectUntil)
	return described
}

// refresh reads the port's state and addresses. After an error it has no GID.
func (p *port) refresh() error {
	p.GIDs = nil
	config := &p.device.transport.config
	attr, err := p.device.context.QueryPort(p.number)
	if err != nil {
		return err
	}
	if !attr.Active {
		return fmt.Errorf("its state is %s, not active", attr.State)
	}
	p.LID, p.NeedsGRH, p.maxMessage = attr.LID, attr.GRHRequired, attr.MaxMessage
	p.MTU, p.Bandwidth = min(attr.MTU, config.mtu), plan.Bandwidth(attr.Width, attr.Speed)
	p.trafficClass = config.trafficClassOf(p.device.name, p.number)
	if err := p.choosePartition(attr); err != nil {
		return err
	}
	table, err := p.readGIDs(attr)
	if err == nil {
		p.GIDs, err = config.gids.Pick(table)
	}
	return err
}

func (c *config) trafficClassOf(device string, port int) int {
	if c.trafficClass != portsClass {
		return c.trafficClass
	}
	for _, file := range [...]string{"sys/class/infiniband/%s/tc/%d/traffic_class", "sys/kernel/config/rdma_cm/%s/ports/%d/default_roce_tos"} {
		text, _ := fs.ReadFile(c.system, fmt.Sprintf(file, device, port)) // most ports have neither
		if class, set := plan.ParseTrafficClass(string(text)); set {
			return class
		}
	}
	return 0
}

func (p *port) choosePartition(attr ibverbs.PortAttr) (err error) {
	wanted, size := p.device.transport.config.pkey, attr.PKeys
	if attr.Ethernet { // RoCE has one partition, and a job may use both kinds of port
		wanted, size = 0, 1
	}
	var pkeys []uint16
	for i := 0; i < size && (i == 0 || !plan.IsBestPKey(pkeys[i-1], wanted)); i++ { // each costs a read of sysfs
		key, err := p.device.context.QueryPKey(p.number, i)
		if err != nil {
			return err
		}
		pkeys = append(pkeys, key)
	}
	p.pkeyIndex, err = plan.FindPKey(pkeys, wanted)
	if err == nil {
		p.PKey = pkeys[p.pkeyIndex]
	}
	return err
}

func (p *port) readGIDs(attr ibverbs.PortAttr) (table []plan.GID, err error) {
	entries, err := p.device.context.QueryGIDs()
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
	if err != nil || !attr.Ethernet {
		return table, err
	}
	here, err := readNamespace()
	return here.Own(table), err
}

func readNamespace() (n plan.Namespace, err error) {
	interfaces, err := net.Interfaces()
	for _, i := range interfaces {
		n.MACs = append(n.MACs, i.HardwareAddr)
	}
	addresses, unread := net.InterfaceAddrs()
	for _, a := range addresses {
		if prefix, err := netip.ParsePrefix(a.String()); err == nil {
			n.Addresses = append(n.Addresses, prefix)
		}
	}
	return n, cmp.Or(err, unread)
}
