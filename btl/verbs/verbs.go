// Package verbs is the transport over InfiniBand and RoCE, through rdma-core's libibverbs. It needs Linux,
// cgo and the build tag "verbs", and is otherwise unavailable. The package is volley's own, and may change.
//
// A link is a reliable, connected queue pair between two ports. It is set up over an encrypted TCP connection, which then stays
// quiet until it carries a goodbye, or shows that the peer has died or its host is silent. Frames are sent into the peer's receive
// queue, against credits. The peer reads a long payload in place if its buffer is registered, and otherwise gets it in copies.
// A link that breaks has a successor: on the same ports, on others, or a stand-in of another transport.
//
// A foreign link joins a service and its client, which do not trust each other. It carries only frames, has no successor, and shares
// no key, queue or buffer with any other link.
package verbs

import (
	"errors"
	"io/fs"
	"os"

	"github.com/volley/volley/internal/oob/inet"

	"github.com/volley/volley/btl"
	"github.com/volley/volley/btl/verbs/internal/plan"
	"github.com/volley/volley/internal/param"
)

var (
	devicesParam = param.New("verbs_devices", "",
		"RDMA devices or ports to use (mlx5_0,mlx5_1:2) or not to (^mlx5_2). Unset: any active port.", param.ParseFilter)
	railsParam = param.New("verbs_rails", "2",
		"The most RDMA ports that carry messages to one peer. Only those nearest to the rank do, and the others are spares.", param.Int(1, inet.MaxRails))
	gidParam = param.New("verbs_gid", "",
		"The GIDs that a port may use, by RoCE version, address, CIDR or index (v2,10.1.0.0/16). Unset: the best match with each peer.", plan.ParseGIDFilter)
	pkeyParam = param.New("verbs_pkey", "",
		"The InfiniBand partition, such as 0x8001. Unset: the first of which each port is a full member.", plan.ParsePKey)
	serviceLevelParam = param.New("verbs_service_level", "0",
		"The service level of RDMA packets.", param.Int(0, 15))
	trafficClassParam = param.New("verbs_traffic_class", "",
		"The traffic class of RDMA packets. On RoCE v2 it is 4 times the DSCP, plus the ECN bits. Unset: the port's, or else 0.", parseTrafficClass)
	mtuParam = param.New("verbs_mtu", "4096",
		"The longest RDMA packet. A link uses the least of this and what its two ports and the path between them take.", parseMTU)
	buffersParam = param.New("verbs_buffers", "256",
		"Receive buffers of 8KiB that an RDMA device starts with. All peers share them, and more are added as needed. Fewer are used if the locked-memory limit is low.",
		param.Int(plan.LeastReceives, 1<<16))
	zeroCopyParam = param.New("verbs_zero_copy_from", "16KiB",
		"The shortest buffer that is registered, if that pays, for the peer to read in place. Shorter ones are copied.",
		param.Size(0, 1<<30))
)

func parseMTU(text string) (int, error) {
	mtu, err := param.Size(0, 4096)(text)
	if err != nil || !plan.ValidMTU(mtu) {
		return 0, errors.New("want 256, 512, 1024, 2048 or 4096")
	}
	return mtu, nil
}

// portsClass stands for the traffic class that each port has been given.
const portsClass = -1

func parseTrafficClass(text string) (int, error) {
	if text == "" {
		return portsClass, nil
	}
	return param.Int(0, 255)(text)
}

type config struct {
	params                            param.Values
	devices                           param.Filter
	gids                              plan.GIDFilter
	pkey                              uint16
	serviceLevel, trafficClass        int
	rails, mtu, buffers, zeroCopyFrom int
	standIn                           inet.StandIn
	system                            fs.FS // the root of the file system, for sysfs
}

// New returns the transport, not yet open. Its links may go on over standIn, unless that is nil.
func New(params param.Values, standIn inet.StandIn) btl.Transport {
	return &transport{config: config{
		params: params, devices: devicesParam.Get(params), gids: gidParam.Get(params), pkey: pkeyParam.Get(params),
		serviceLevel: serviceLevelParam.Get(params), trafficClass: trafficClassParam.Get(params), rails: railsParam.Get(params),
		mtu: mtuParam.Get(params), buffers: buffersParam.Get(params), zeroCopyFrom: zeroCopyParam.Get(params),
		standIn: standIn, system: os.DirFS("/"),
	}}
}

const name = "verbs"

func (*transport) Info() btl.Info { return btl.Info{Name: name, Exclusivity: btl.ExclusivityRDMA} }
