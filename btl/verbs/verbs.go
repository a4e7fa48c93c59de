// Package verbs is the transport over InfiniBand and RoCE, through rdma-core's libibverbs. It needs Linux,
// cgo and the build tag "verbs", and is otherwise unavailable. The package is volley's own, and may change.
//
// A link is a reliable, connected queue pair between two ports. It is set up over an encrypted
// TCP connection, which then stays quiet until it carries a goodbye or reports a death. Frames are
// sent into the peer's shared receive queue, against credits. Long payloads are registered piece by
// piece and read by the peer; only the memory of Alloc and of windows stays registered.
package verbs

import (
	"errors"

	"github.com/volley/volley/btl"
	"github.com/volley/volley/btl/verbs/internal/plan"
	"github.com/volley/volley/internal/param"
)

var (
	devicesParam = param.New("verbs_devices", "",
		"RDMA devices or ports to use (mlx5_0,mlx5_1:2) or not to (^mlx5_2). Unset: every active port.", param.ParseFilter)
	gidParam = param.New("verbs_gid", "",
		"The GIDs that a port may use, by RoCE version, address, CIDR or index (v2,10.1.0.0/16). Unset: the best match with each peer.", plan.ParseGIDFilter)
	pkeyParam = param.New("verbs_pkey", "",
		"The InfiniBand partition, such as 0x8001. Unset: the first in each port's table.", plan.ParsePKey)
	serviceLevelParam = param.New("verbs_service_level", "0",
		"The service level of RDMA packets.", param.Int(0, 15))
	trafficClassParam = param.New("verbs_traffic_class", "0",
		"The traffic class of RDMA packets. On RoCE v2 it is 4 times the DSCP, plus the ECN bits.", param.Int(0, 255))
	mtuParam = param.New("verbs_mtu", "4096",
		"The longest RDMA packet. A link uses the least of this and its two ports' MTUs.", parseMTU)
	buffersParam = param.New("verbs_buffers", "256",
		"Receive buffers of 8KiB for each RDMA device, which all peers share. Fewer are used if the locked-memory limit is low.",
		param.Int(plan.LeastReceives, 1<<16))
	zeroCopyParam = param.New("verbs_zero_copy_from", "64KiB",
		"The shortest stripe of a message that the peer reads in place. Shorter ones cost less to copy than to register.",
		param.Size(0, 1<<30))
)

func parseMTU(text string) (int, error) {
	mtu, err := param.Size(0, 4096)(text)
	if err != nil || !plan.ValidMTU(mtu) {
		return 0, errors.New("want 256, 512, 1024, 2048 or 4096")
	}
	return mtu, nil
}

type config struct {
	params                     param.Values
	devices                    param.Filter
	gids                       plan.GIDFilter
	pkey                       uint16
	serviceLevel, trafficClass int
	mtu, buffers, zeroCopyFrom int
}

// New returns the transport, not yet open.
func New(params param.Values) btl.Transport {
	return &transport{config: config{
		params: params, devices: devicesParam.Get(params), gids: gidParam.Get(params), pkey: pkeyParam.Get(params),
		serviceLevel: serviceLevelParam.Get(params), trafficClass: trafficClassParam.Get(params),
		mtu: mtuParam.Get(params), buffers: buffersParam.Get(params), zeroCopyFrom: zeroCopyParam.Get(params),
	}}
}

func (*transport) Info() btl.Info { return btl.Info{Name: "verbs", Exclusivity: btl.ExclusivityRDMA} }
