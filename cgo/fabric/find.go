//go:build ofi && linux

package fabric

/*
#include "binding.h"
*/
import "C"

import (
	"fmt"
	"math"
	"math/bits"
	"sync"
	"unsafe"

	"github.com/volley/volley/cgo/dl"
)

// An Error is one of libfabric's codes.
type Error int

// Canceled ends a receive that was withdrawn.
const Canceled Error = C.FI_ECANCELED

func (e Error) Error() string { return "libfabric: " + C.GoString(C.volley_fi_error(C.int(e))) }

func check(status C.int) error {
	if status < 0 {
		return Error(-status)
	}
	return nil
}

var load = sync.OnceValue(func() error {
	functions := []string{"fi_getinfo", "fi_dupinfo", "fi_freeinfo", "fi_fabric", "fi_strerror", "fi_version"} // in the order of volley_fi
	return dl.Load("libfabric.so.1", functions, unsafe.Pointer(&C.volley_fi))
})

// An Offer is an fi_info: one way in which a provider can make an endpoint.
type Offer struct {
	Provider, Domain string
	PCI              string // the adapter's address, such as 0000:c1:00.0, or empty
	TagBits          int
	Inject, Message  int // the longest payload of each
	Receives         int

	info *C.struct_fi_info
}

// Find returns a provider's offers, best first. They are good until free is called.
func Find(provider string) (offers []Offer, free func(), err error) {
	if err := load(); err != nil {
		return nil, nil, err
	}
	var list *C.struct_fi_info
	dl.Guard(func() { err = check(C.volley_fi_find((*C.char)(dl.CString(provider)), &list)) }) //nolint:gocritic // it sees cgo's own code
	if err != nil {
		return nil, nil, fmt.Errorf("fi_getinfo: %w", err)
	}
	for info := list; info != nil; info = info.next {
		offers = append(offers, offerOf(info))
	}
	return offers, func() { C.volley_fi_free(list) }, nil
}

// limit converts one of a provider's, which is SIZE_MAX if it has none.
func limit(size C.size_t) int { return int(min(uint64(size), math.MaxInt)) }

func pciAddress(nic *C.struct_fid_nic) string {
	if nic == nil || nic.bus_attr == nil || nic.bus_attr.bus_type != C.FI_BUS_PCI {
		return ""
	}
	pci := (*C.struct_fi_pci_attr)(unsafe.Pointer(&nic.bus_attr.attr)) // a union
	return fmt.Sprintf("%04x:%02x:%02x.%x", pci.domain_id, pci.bus_id, pci.device_id, pci.function_id)
}

func offerOf(info *C.struct_fi_info) Offer {
	return Offer{
		Provider: C.GoString(info.fabric_attr.prov_name), Domain: C.GoString(info.domain_attr.name), PCI: pciAddress(info.nic),
		TagBits: bits.Len64(uint64(info.ep_attr.mem_tag_format)), Inject: limit(info.tx_attr.inject_size),
		Message: limit(info.ep_attr.max_msg_size), Receives: limit(info.rx_attr.size), info: info,
	}
}
