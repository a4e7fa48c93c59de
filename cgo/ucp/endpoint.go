//go:build ucx && linux

package ucp

/*
#include <stdlib.h>
#include "binding.h"
*/
import "C"

import (
	"slices"
	"unsafe"
)

// An Endpoint leads to another worker, whose failure is an error and no more. It takes no send until
// it has connected.
type Endpoint struct{ raw *C.endpoint }

// Connect starts to connect. UCX trusts address, which must come from Address.
func (w *Worker) Connect(address []byte) (Endpoint, error) {
	raw := (*C.endpoint)(C.malloc(C.sizeof_endpoint))
	if err := check(C.volley_ucx_connect(w.raw, chars(address), raw)); err != nil {
		C.free(unsafe.Pointer(raw))
		return Endpoint{}, err
	}
	return Endpoint{raw}, nil
}

// Disconnect closes e without waiting for its peer. Transfers that are under way fail in later polls.
//
// One that is still connecting has none, and is closed later. Otherwise this worker could answer the
// peer's own request from a new endpoint, at which UCX 1.13 aborts the peer.
func (w *Worker) Disconnect(e Endpoint) {
	w.abandoned = append(w.abandoned, e)
	w.closeAbandoned()
}

func (w *Worker) closeAbandoned() {
	w.abandoned = slices.DeleteFunc(w.abandoned, func(e Endpoint) bool {
		if e.raw.connecting {
			return false
		}
		C.volley_ucx_disconnect(e.raw)
		return true
	})
}
