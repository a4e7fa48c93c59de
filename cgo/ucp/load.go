//go:build ucx && linux

package ucp

/*
#include <stdlib.h>
#include "binding.h"

#define NAME(name) #name " "
static const char *function_names(void) { return FUNCTIONS(NAME); }

static const char *status_text(ucs_status_t status) { return volley_ucx.ucs_status_string(status); }
*/
import "C"

import (
	"fmt"
	"strings"
	"sync"
	"unsafe"

	"github.com/volley/volley/cgo/dl"
)

// UCX takes these from the environment alone. It is C's that changes, which neither package os nor
// a child process sees.
var (
	required = map[string]string{
		// The hooks would rewrite libc under running threads. They could not see Go's memory come and
		// go either, so a cache that trusted them would go stale.
		"UCX_MEM_EVENTS":    "no",
		"UCX_HANDLE_ERRORS": "none",
		"UCX_DEBUG_SIGNO":   "0",
		// Endpoints that survive their peer could otherwise not use shared memory.
		"UCX_MM_ERROR_HANDLING": "yes",
		// No zero-copy over TCP. UCX completes such a send twice if the connection ends while it waits for room.
		"UCX_TCP_MAX_IOV": "0",
	}
	defaults = map[string]string{
		"UCX_TCP_CONN_NB":          "yes",    // Connect must not wait
		"UCX_TCP_TX_SEG_SIZE":      "64k",    // copies are sent in pieces as long as zero-copy's
		"UCX_LOG_FILE":             "stderr", // and not the program's output
		"UCX_WARN_UNUSED_ENV_VARS": "no",     // such as those above, for a transport that is not in use
	}
)

var load = sync.OnceValue(func() error {
	for name, value := range required {
		C.setenv(cString(name), cString(value), 1)
	}
	for name, value := range defaults {
		C.setenv(cString(name), cString(value), 0)
	}
	library, err := dl.Open("libucp.so.0")
	if err != nil {
		return err
	}
	names := strings.Fields(C.GoString(C.function_names()))
	pointers := unsafe.Slice((*unsafe.Pointer)(unsafe.Pointer(&C.volley_ucx)), len(names))
	for i, name := range names {
		if pointers[i], err = library.Symbol(name); err != nil {
			return fmt.Errorf("UCX is too old: %w", err)
		}
	}
	return nil
})

func cString(s string) *C.char { return chars([]byte(s + "\x00")) }

func chars(b []byte) *C.char { return (*C.char)(unsafe.Pointer(unsafe.SliceData(b))) }

// A Status is a ucs_status_t other than UCS_OK.
type Status int8

func (s Status) Error() string { return "UCX: " + C.GoString(C.status_text(C.ucs_status_t(s))) }

func check(status C.ucs_status_t) error {
	if status == C.UCS_OK {
		return nil
	}
	return Status(status)
}
