//go:build ofi && linux

package ofi

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"
	"sync"

	"github.com/volley/volley/cgo/dl"
	"github.com/volley/volley/cgo/fabric"
	"github.com/volley/volley/internal/oob/inet"
	"github.com/volley/volley/internal/param"
	"github.com/volley/volley/mtl"
)

var (
	providerParam = param.New("ofi_provider", "",
		"libfabric's provider, as fi_info names it: psm2, efa, cxi, shm or tcp;ofi_rxm, for example. Unset: that of this host's adapter, or else shm or tcp.",
		func(text string) (string, error) { return strings.ToLower(text), nil })
	domainParam = param.New("ofi_domain", "",
		"The provider's domains (adapters or interfaces) to choose from, such as eth0, or those to leave out, such as ^docker0. Under efa and cxi, a rank takes the nearest of them.", param.ParseFilter)
)

var sysClass = os.DirFS("/sys/class")

// Component offers the transport.
var Component = mtl.Component{
	Name:     "ofi",
	Priority: func(params param.Values) int { return priority(sysClass, params) },
	Open:     func(config mtl.Config) (mtl.Transport, error) { return open(sysClass, config) },
}

// adapters are those that only libfabric drives well, by the names of their kernel drivers. Omni-Path's other provider is
// left out: see errOPXCache.
var adapters = []struct{ devices, driver, provider string }{
	{"infiniband/*", "hfi1", "psm2"},
	{"infiniband/*", "efa", "efa"},
	{"cxi/cxi*", "cxi", "cxi"},
}

// Given a monitor, opx would cache receive buffers by address whatever FI_MR_CACHE_MAX_COUNT says. Without one, its
// fi_domain reports only a lack of memory.
var errOPXCache = errors.New("a recent opx opens only with a registration cache, which is not safe for Go's heap; use psm2")

// hardware returns the providers that have an adapter here, and that the user allows.
func hardware(class fs.FS, params param.Values) (providers []string) {
	for _, a := range adapters {
		events, _ := fs.Glob(class, a.devices+"/device/uevent") // the pattern is sound
		if slices.ContainsFunc(events, func(path string) bool {
			text, _ := fs.ReadFile(class, path)
			return strings.Contains("\n"+string(text), "\nDRIVER="+a.driver)
		}) {
			providers = append(providers, a.provider)
		}
	}
	chosen := providerParam.Get(params)
	return slices.DeleteFunc(providers, func(name string) bool { return chosen != "" && name != chosen })
}

func priority(class fs.FS, params param.Values) int {
	if len(hardware(class, params)) == 0 {
		return mtl.PrioritySoftware
	}
	return mtl.PriorityOnlyWay
}

// providers returns those to try, in order.
func providers(class fs.FS, config mtl.Config) []string {
	found := hardware(class, config.Params)
	switch chosen := providerParam.Get(config.Params); {
	case !config.Asked && !config.Distributed: // shared memory beats any adapter
		return nil
	case !config.Asked:
		return found
	case chosen != "":
		return []string{chosen}
	case config.Distributed:
		return append(found, "tcp;ofi_rxm")
	}
	return append(found, "shm", "tcp;ofi_rxm")
}

var configured sync.Once

// configure sets variables that the library reads as it loads.
func configure(provider string, config mtl.Config) {
	setUUIDs(config.Self.Job)
	confine(inet.Ports(config.Params))
	// A cache by address is wrong for Go's heap, and its hooks would rewrite libc under running threads.
	dl.Setenv("FI_MR_CACHE_MAX_COUNT", "0")
	dl.Setenv("FI_MR_CACHE_MONITOR", "disabled")
	// Over TCP, RxM 1.17 faults if a connection ends in the middle of its rendezvous, so avoid that: cm has its own.
	if !strings.HasPrefix(provider, "verbs") {
		dl.SetDefault("FI_OFI_RXM_EAGER_LIMIT", "1073741824")
		return
	}
	// Over verbs, it gives a closed connection the buffer of a late message, and faults, unless the receive queue is shared.
	dl.SetDefault("FI_OFI_RXM_USE_SRX", "1")
}

func open(class fs.FS, config mtl.Config) (mtl.Transport, error) {
	var refusals []error
	for _, provider := range providers(class, config) {
		configured.Do(func() { configure(provider, config) })
		t, err := openProvider(provider, config)
		if err == nil {
			return t, nil
		}
		refusals = append(refusals, fmt.Errorf("provider %q: %w", provider, err))
	}
	return nil, cmp.Or(errors.Join(refusals...), errors.New("this job needs no adapter"))
}

func openProvider(provider string, config mtl.Config) (mtl.Transport, error) {
	offers, free, err := fabric.Find(provider)
	if err != nil {
		return nil, err
	}
	defer free()
	var devices []string
	if config.Distributed && overTCP(provider) {
		devices, _, _ = inet.Devices(config.Params) // the tcp transport reports a tcp_if that picks nothing
	}
	offer, err := choose(pciDevices, offers, devices, config)
	if err != nil {
		return nil, err
	}
	config.Logger.Debug("volley: libfabric chosen", "provider", offer.Provider, "domain", offer.Domain)
	t, err := openEndpoint(offer, fabric.Config{Peers: config.Peers, Ops: config.Ops, Arena: config.Arena, Waitable: signalsArrivals(offer.Provider)})
	if err != nil && provider == "opx" {
		return nil, fmt.Errorf("%w: %w", err, errOPXCache)
	}
	return t, err
}

func openEndpoint(offer fabric.Offer, config fabric.Config) (mtl.Transport, error) {
	if offer.Provider == "shm" {
		return openSHM(offer, config)
	}
	return openTransport(offer, config)
}

// signalsArrivals reports whether a provider's descriptor is known to become readable while nobody polls, because the
// kernel's sockets or completion channels are behind it. Nothing in fi_info tells: psm2 offers one that only its own
// polls signal. So under any other provider, senders wake a sleeper over their links.
func signalsArrivals(provider string) bool {
	return slices.Contains([]string{"tcp", "net", "tcp;ofi_rxm", "net;ofi_rxm", "verbs;ofi_rxm"}, provider)
}
