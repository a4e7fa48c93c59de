//go:build ucx && linux && cgo

package ucx

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/volley/volley/cgo/dl"
	"github.com/volley/volley/cgo/ucp"
	"github.com/volley/volley/internal/oob/inet"
	"github.com/volley/volley/internal/param"
	"github.com/volley/volley/internal/sys"
	"github.com/volley/volley/mtl"
)

var (
	tlsParam = param.New("ucx_tls", "",
		"UCX's transports to use, such as rc,sm, or those to leave out, such as ^tcp. Shared memory is used only if it is listed. It overrides UCX_TLS.", parseList)
	devicesParam = param.New("ucx_devices", "",
		"The network devices that UCX may use, such as mlx5_0:1 or eth0. It overrides UCX_NET_DEVICES.", parseList)
)

// parseList returns a list as UCX wants it, without spaces.
func parseList(text string) (string, error) {
	filter, err := param.ParseFilter(text)
	list := strings.Join(filter.Names, ",")
	if filter.Exclude {
		list = "^" + list
	}
	return list, err
}

// Component offers the transport.
var Component = mtl.Component{
	Name:     "ucx",
	Priority: func(params param.Values) int { return priority(sys.RDMADevices, params) },
	Ports:    func(params param.Values) []string { return hardware(sys.RDMADevices, params) },
	Open:     func(config mtl.Config) (mtl.Transport, error) { return open(sys.RDMADevices, config) },
}

func priority(sysfs fs.FS, params param.Values) int {
	if hardware(sysfs, params) == nil {
		return mtl.PrioritySoftware
	}
	return mtl.PriorityHardware
}

func chosenDevices(params param.Values) string {
	return cmp.Or(devicesParam.Get(params), os.Getenv("UCX_NET_DEVICES"))
}

// chosenTransports leaves out shared memory unless the user lists it. All senders share a receiver's queue
// there, and one that dies between claiming a slot and filling it blocks the others for good.
func chosenTransports(params param.Values) string {
	list := cmp.Or(strings.ToLower(tlsParam.Get(params)), os.Getenv("UCX_TLS"), "all")
	switch {
	case list == "all":
		return "^sm"
	case strings.HasPrefix(list, "^"):
		return list + ",sm"
	}
	return list
}

const nvidiaNetworking = "0x15b3" // a PCI vendor, once Mellanox

// hardware returns the active ports of NVIDIA's adapters that the user allows, as UCX names them.
func hardware(sysfs fs.FS, params param.Values) (ports []string) {
	allowed, _ := param.ParseFilter(chosenDevices(params)) // UCX reports a bad variable of its own
	for _, port := range sys.ActivePorts(sysfs) {
		device, _, _ := strings.Cut(port, ":")
		vendor, _ := fs.ReadFile(sysfs, device+"/device/vendor") // soft-RoCE has none
		if strings.TrimSpace(string(vendor)) == nvidiaNetworking && (allowed.Allows(port) || allowed.Lists("all")) {
			ports = append(ports, port)
		}
	}
	return ports
}

// settings returns what volley changes in UCX's configuration.
func settings(sysfs fs.FS, config mtl.Config) map[string]string {
	s := map[string]string{
		"RCACHE_ENABLE": "no", // a cache by address is wrong for Go's heap
		// cm finds failures itself. With a lane for keep-alives, UCX 1.13 aborts the process if an
		// endpoint on an adapter is closed while it connects.
		"KEEPALIVE_INTERVAL": "inf",
		// The handshake of a ucp.Endpoint starts UCX's wire-up, once that is safe.
		"RESOLVE_REMOTE_EP_ID": "off",
		"RNDV_THRESH":          strconv.Itoa(ucp.RendezvousFrom),
		"TLS":                  chosenTransports(config.Params),
	}
	if devices := chosenDevices(config.Params); devices != "" {
		s["NET_DEVICES"] = devices
	} else if !config.Distributed {
		s["NET_DEVICES"] = "lo"
	} else if sys.ActivePorts(sysfs) == nil { // so it has only TCP, and by itself would go by the interfaces' speeds
		if devices, chosen, _ := inet.Devices(config.Params); chosen > 0 { // the tcp transport reports a tcp_if that picks nothing
			s["NET_DEVICES"] = strings.Join(devices[:chosen], ",")
		}
	}
	return s
}

var confined sync.Once

// openWorker keeps UCX's listeners, of which it has one on each interface, within tcp_ports.
func openWorker(settings map[string]string, config mtl.Config) (*ucp.Worker, error) {
	ports := inet.Ports(config.Params)
	if ports.IsSet() {
		confined.Do(func() { dl.Setenv("UCX_TCP_PORT_RANGE", ports.String()) })
	}
	worker, err := ucp.Open(settings, config.Peers, config.Ops)
	if ports.IsSet() && errors.Is(err, ucp.Busy) {
		return nil, ports.UsedUp(err)
	}
	return worker, err
}

func open(sysfs fs.FS, config mtl.Config) (mtl.Transport, error) {
	if !config.Asked && !config.Distributed {
		return nil, errors.New("a job on one host needs no adapter")
	}
	chosen := settings(sysfs, config)
	choice := fmt.Sprintf("the transports %s and the devices %s", chosen["TLS"], cmp.Or(chosen["NET_DEVICES"], "all"))
	worker, err := openWorker(chosen, config)
	if err != nil {
		return nil, fmt.Errorf("with %s: %w", choice, err)
	}
	if !config.Asked && !drivesAny(worker, hardware(sysfs, config.Params)) {
		worker.Close()
		return nil, errors.New("UCX drives none of this host's adapters")
	}
	t, err := newTransport(worker, choice, config.Ops)
	if err != nil {
		worker.Close()
		return nil, err
	}
	config.Logger.Debug("volley: UCX chosen", "version", ucp.Version(), "with", choice)
	return t, nil
}

// drivesAny is false if UCX lacks its InfiniBand module, or may not use it. UCX calls each of its
// resources transport/device.
func drivesAny(worker *ucp.Worker, ports []string) bool {
	info := worker.Info()
	return slices.ContainsFunc(ports, func(port string) bool { return strings.Contains(info, "/"+port) })
}
