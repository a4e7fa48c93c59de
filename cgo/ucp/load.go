//go:build ucx && linux

package ucp

/*
#include "binding.h"

#define NAME(name) #name " "
static const char *function_names(void) { return FUNCTIONS(NAME); }

static const char *status_text(ucs_status_t status) { return volley_ucx.ucs_status_string(status); }
static const char *version(void) { return volley_ucx.ucp_get_version_string(); }
*/
import "C"

import (
	"strings"
	"sync"
	"unsafe"

	"github.com/volley/volley/cgo/dl"
)

// load first sets the variables that UCX takes from the environment alone.
var load = sync.OnceValue(func() error {
	// The memory hooks would rewrite libc under running threads. They could not see Go's heap change
	// either, so a cache that trusted them would go stale.
	dl.Setenv("UCX_MEM_EVENTS", "no")
	// Signals are Go's.
	dl.Setenv("UCX_HANDLE_ERRORS", "none")
	dl.Setenv("UCX_DEBUG_SIGNO", "0")
	// Without this, an endpoint that survives its peer's death cannot use shared memory.
	dl.Setenv("UCX_MM_ERROR_HANDLING", "yes")
	// No zero-copy over TCP: UCX completes such a send twice if the connection is reset while it waits for room.
	// Copies go in segments of the size that zero-copy would use.
	dl.Setenv("UCX_TCP_MAX_IOV", "0")
	dl.SetDefault("UCX_TCP_TX_SEG_SIZE", "64k")

	dl.SetDefault("UCX_TCP_CONN_NB", "yes")         // Connect must not wait
	dl.SetDefault("UCX_LOG_FILE", "stderr")         // standard output is the program's
	dl.SetDefault("UCX_WARN_UNUSED_ENV_VARS", "no") // some of those above are for transports that may not be in use

	return dl.Load("libucp.so.0", strings.Fields(C.GoString(C.function_names())), unsafe.Pointer(&C.volley_ucx))
})

// Version is that of the library, such as 1.13.1. Open must have loaded it.
func Version() string { return C.GoString(C.version()) }

func chars(b []byte) *C.char { return (*C.char)(unsafe.Pointer(unsafe.SliceData(b))) }

// A Status is a ucs_status_t other than UCS_OK.
type Status int8

// Busy is what Open returns if no port of its range is free.
const Busy Status = C.UCS_ERR_BUSY

func (s Status) Error() string { return "UCX: " + C.GoString(C.status_text(C.ucs_status_t(s))) }

func check(status C.ucs_status_t) error {
	if status == C.UCS_OK {
		return nil
	}
	return Status(status)
}
