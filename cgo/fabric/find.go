//go:build ofi && linux

package fabric

/*
#include <stdlib.h>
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

// Setenv changes C's environment, which neither package os nor a child process sees. A variable
// that is set already stays, unless force is set.
func Setenv(name, value string, force bool) {
	overwrite := C.int(0)
	if force {
		overwrite = 1
	}
	C.setenv(terminated(name), terminated(value), overwrite)
}

func terminated(s string) *C.char { return (*C.char)(unsafe.Pointer(&append([]byte(s), 0)[0])) }

var load = sync.OnceValue(func() error {
	library, err := dl.Open("libfabric.so.1")
	names := []string{"fi_getinfo", "fi_dupinfo", "fi_freeinfo", "fi_fabric", "fi_strerror"} // as in volley_fi
	functions := unsafe.Slice((*unsafe.Pointer)(unsafe.Pointer(&C.volley_fi)), len(names))
	for i := 0; i < len(names) && err == nil; i++ {
		functions[i], err = library.Symbol(names[i])
	}
	return err
})

// An Offer is one way in which a provider can make an endpoint.
type Offer struct {
	Provider, Domain string
	TagBits          int
	Inject, Message  int // the longest
	Receives         int

	info *C.struct_fi_info
}

// Find returns a provider's offers, best first. They are good until free is called.
func Find(provider string) (offers []Offer, free func(), err error) {
	if err := load(); err != nil {
		return nil, nil, err
	}
	var list *C.struct_fi_info
	dl.Guard(func() { err = check(C.volley_fi_find(terminated(provider), &list)) }) //nolint:gocritic // it sees cgo's own code
	if err != nil {
		return nil, nil, fmt.Errorf("fi_getinfo: %w", err)
	}
	for info := list; info != nil; info = info.next {
		offers = append(offers, offerOf(info))
	}
	return offers, func() { C.volley_fi_free(list) }, nil
}

func offerOf(info *C.struct_fi_info) Offer {
	return Offer{
		Provider: C.GoString(info.fabric_attr.prov_name), Domain: C.GoString(info.domain_attr.name),
		TagBits: bits.Len64(uint64(info.ep_attr.mem_tag_format)), Inject: int(info.tx_attr.inject_size),
		Message: int(min(uint64(info.ep_attr.max_msg_size), math.MaxInt)), Receives: int(info.rx_attr.size), info: info,
	}
}
