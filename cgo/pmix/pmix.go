//go:build pmix

package pmix

/*
#cgo pkg-config: pmix
#include <stdlib.h>
#include <string.h>
#include <pmix.h>

// Go can use neither the library's macros nor its unions.

static pmix_status_t put_bytes(const char *key, void *bytes, size_t size) {
	pmix_value_t value = {.type = PMIX_BYTE_OBJECT, .data.bo = {bytes, size}};
	return PMIx_Put(PMIX_GLOBAL, key, &value);
}

static pmix_status_t fence_collecting(void) {
	pmix_info_t collect = {.key = PMIX_COLLECT_DATA, .value = {.type = PMIX_BOOL, .data.flag = true}};
	return PMIx_Fence(NULL, 0, &collect, 1);
}

static pmix_status_t get(pmix_proc_t *proc, const char *key, int seconds, pmix_value_t **value) {
	pmix_info_t timeout = {.key = PMIX_TIMEOUT, .value = {.type = PMIX_INT, .data.integer = seconds}};
	return PMIx_Get(proc, key, &timeout, 1, value);
}

extern void volleyPMIxLost(void);

static void on_lost(size_t id, pmix_status_t status, const pmix_proc_t *source, pmix_info_t info[], size_t ninfo,
		pmix_info_t *results, size_t nresults, pmix_event_notification_cbfunc_fn_t done, void *data) {
	volleyPMIxLost();
	if (done != NULL) done(PMIX_EVENT_ACTION_COMPLETE, NULL, 0, NULL, NULL, data);
}

static pmix_status_t watch_server(void) {
	static pmix_status_t lost = PMIX_ERR_LOST_CONNECTION;
	pmix_status_t id = PMIx_Register_event_handler(&lost, 1, NULL, 0, on_lost, NULL, NULL);
	return id < 0 ? id : PMIX_SUCCESS;
}

static uint32_t as_uint32(pmix_value_t *value) { return value->data.uint32; }
static pmix_byte_object_t as_bytes(pmix_value_t *value) { return value->data.bo; }
static void release(pmix_value_t *value) { PMIX_VALUE_RELEASE(value); }
*/
import "C"

import (
	"fmt"
	"unsafe"
)

// Keys for JobCount.
const (
	JobSize   = C.PMIX_JOB_SIZE
	LocalSize = C.PMIX_LOCAL_SIZE // the job's ranks on this host
)

// getSeconds bounds the server's search for a value that it does not hold.
const getSeconds = 60

// A Client is the process's connection to its PMIx server.
type Client struct{ self C.pmix_proc_t }

func check(call string, status C.pmix_status_t) error {
	if status == C.PMIX_SUCCESS {
		return nil
	}
	return fmt.Errorf("%s: %s", call, C.GoString(C.PMIx_Error_string(status)))
}

// Init connects to the server that the environment names.
func Init() (*Client, error) {
	c := new(Client)
	if err := check("PMIx_Init", C.PMIx_Init(&c.self, nil, 0)); err != nil {
		return nil, err
	}
	if err := check("PMIx_Register_event_handler", C.watch_server()); err != nil {
		return nil, err
	}
	return c, nil
}

// Namespace returns the job's name.
func (c *Client) Namespace() string { return C.GoString(&c.self.nspace[0]) }

// Rank returns this process's rank.
func (c *Client) Rank() int { return int(c.self.rank) }

// Put publishes a value, and commits it.
func (c *Client) Put(key string, value []byte) error {
	name, bytes := C.CString(key), C.CBytes(value)
	defer C.free(unsafe.Pointer(name))
	defer C.free(bytes)
	if err := check("PMIx_Put", C.put_bytes(name, bytes, C.size_t(len(value)))); err != nil {
		return err
	}
	return check("PMIx_Commit", C.PMIx_Commit())
}

// Fence waits for every rank, and brings what they have put to each host's server.
func (c *Client) Fence() error { return check("PMIx_Fence", C.fence_collecting()) }

// Get reads what a rank has put.
func (c *Client) Get(rank int, key string) ([]byte, error) {
	value, err := c.get(C.pmix_rank_t(rank), key, C.PMIX_BYTE_OBJECT)
	if err != nil {
		return nil, err
	}
	defer C.release(value)
	object := C.as_bytes(value)
	return C.GoBytes(unsafe.Pointer(object.bytes), C.int(object.size)), nil
}

// JobCount reads a number that describes the job.
func (c *Client) JobCount(key string) (int, error) {
	value, err := c.get(C.PMIX_RANK_WILDCARD, key, C.PMIX_UINT32)
	if err != nil {
		return 0, err
	}
	defer C.release(value)
	return int(C.as_uint32(value)), nil
}

func (c *Client) get(rank C.pmix_rank_t, key string, want C.pmix_data_type_t) (*C.pmix_value_t, error) {
	name := C.CString(key)
	defer C.free(unsafe.Pointer(name))
	proc := c.self
	proc.rank = rank
	var value *C.pmix_value_t
	status := C.get(&proc, name, getSeconds, &value) //nolint:gocritic // it sees the code that cgo generates
	if err := check("PMIx_Get of "+key, status); err != nil {
		return nil, err
	}
	if value._type != want {
		defer C.release(value)
		return nil, fmt.Errorf("PMIx_Get of %s: the value has type %d, not %d", key, value._type, want)
	}
	return value, nil
}

// Abort asks the server to end the job.
func (c *Client) Abort(status int, reason string) error {
	text := C.CString(reason)
	defer C.free(unsafe.Pointer(text))
	return check("PMIx_Abort", C.PMIx_Abort(C.int(status), text, nil, 0))
}

// Finalize disconnects. No other call may be running, or follow.
func (c *Client) Finalize() error { return check("PMIx_Finalize", C.PMIx_Finalize(nil, 0)) }
