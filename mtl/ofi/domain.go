//go:build ofi && linux

package ofi

import (
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"

	"github.com/volley/volley/cgo/fabric"
	"github.com/volley/volley/internal/sys"
	"github.com/volley/volley/mtl"
)

var pciDevices = os.DirFS("/sys/bus/pci/devices")

// choose picks among the offers of one provider that ofi_domain allows. Where any adapter will do, it takes the nearest.
// Otherwise it takes the first of devices that is on offer, or else loopback for a job on one host, and the first other domain for others.
func choose(pci fs.FS, offers []fabric.Offer, devices []string, config mtl.Config) (fabric.Offer, error) {
	allowed := domainParam.Get(config.Params)
	var domains []string
	var fitting []fabric.Offer
	for _, o := range offers {
		domains = append(domains, o.Domain)
		if allowed.Allows(o.Domain) {
			fitting = append(fitting, o)
		}
	}
	if fitting == nil {
		slices.Sort(domains)
		return fabric.Offer{}, fmt.Errorf("the parameter ofi_domain allows none of %s", strings.Join(slices.Compact(domains), ", "))
	}
	if anyAdapterWillDo(fitting[0].Provider) {
		near := nearest(pci, fitting)
		return near[config.Self.Rank%len(near)], nil
	}
	for _, device := range devices {
		if i := slices.IndexFunc(fitting, func(o fabric.Offer) bool { return o.Domain == device }); i >= 0 {
			return fitting[i], nil
		}
	}
	preferred := slices.IndexFunc(fitting, func(o fabric.Offer) bool { return (o.Domain == "lo") != config.Distributed })
	return fitting[max(preferred, 0)], nil
}

// anyAdapterWillDo reports whether a provider's adapters are all on one network, and it leaves the choice to its caller. The
// domains of tcp and verbs may lead to different networks, and the first of psm2 has its library choose.
func anyAdapterWillDo(provider string) bool { return provider == "efa" || provider == "cxi" }

// nearest returns the first offer of each of the adapters that are nearest to this process.
func nearest(pci fs.FS, offers []fabric.Offer) (near []fabric.Offer) {
	least := 0
	for _, o := range offers {
		switch remoteness := sys.Remoteness(pci, o.PCI); {
		case near == nil || remoteness < least:
			near, least = []fabric.Offer{o}, remoteness
		case remoteness == least && !slices.ContainsFunc(near, func(other fabric.Offer) bool { return other.PCI == o.PCI }):
			near = append(near, o)
		}
	}
	return near
}
