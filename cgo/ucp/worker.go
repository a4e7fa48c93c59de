//go:build ucx && linux

package ucp

/*
#include <stdio.h>
#include <stdlib.h>
#include "binding.h"

static ucs_status_t config_read(ucp_config_t **config) { return volley_ucx.ucp_config_read(NULL, NULL, config); }
static ucs_status_t config_modify(ucp_config_t *config, char *name, char *value) { return volley_ucx.ucp_config_modify(config, name, value); }
static void config_release(ucp_config_t *config) { volley_ucx.ucp_config_release(config); }
static ucs_status_t get_address(worker *w, ucp_address_t **address, size_t *length) { return volley_ucx.ucp_worker_get_address(w->handle, address, length); }
static void release_address(worker *w, ucp_address_t *address) { volley_ucx.ucp_worker_release_address(w->handle, address); }
static ucs_status_t get_efd(worker *w, int *fd) { return volley_ucx.ucp_worker_get_efd(w->handle, fd); }

static char *context_info(worker *w) {
	char *text = NULL;
	size_t length;
	FILE *stream = open_memstream(&text, &length);
	if (stream) {
		volley_ucx.ucp_context_print_info(w->context, stream);
		fclose(stream);
	}
	return text;
}
*/
import "C"

import (
	"fmt"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/volley/volley/cgo/dl"
	"github.com/volley/volley/internal/sys"
)

// A Worker is a context with its one worker. Any thread may use it, one at a time.
type Worker struct {
	raw    *C.worker
	memory []byte // mapped, so that operations that are never used cost nothing
	ops    []C.op
	used   int // ops from this index on have never been used

	regions sys.Index[*region]
	exposed []*region // those with a transfer that has failed

	address    []byte
	endpoints  map[workerID][]*Endpoint // those that are open, by peer
	connecting map[*Endpoint]struct{}   // those whose handshake is under way
	closing    []*Endpoint              // those that have been disconnected, and are still open
}

// Open loads the library if need be. settings override UCX's variables, named without "UCX_".
// Operations have numbers below ops.
func Open(settings map[string]string, peers, ops int) (*Worker, error) {
	if err := load(); err != nil {
		return nil, err
	}
	memory, err := unix.Mmap(-1, 0, C.sizeof_worker+ops*C.sizeof_op, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
	if err != nil {
		return nil, fmt.Errorf("room for %d operations: %w", ops, err)
	}
	w := &Worker{
		raw: (*C.worker)(unsafe.Pointer(&memory[0])), memory: memory,
		ops:       unsafe.Slice((*C.op)(unsafe.Pointer(&memory[C.sizeof_worker])), ops),
		endpoints: map[workerID][]*Endpoint{}, connecting: map[*Endpoint]struct{}{},
	}
	dl.Guard(func() { err = w.open(settings, peers) }) // it loads the transports' modules
	if err != nil {
		unix.Munmap(memory)
		return nil, err
	}
	if err := w.readAddress(); err != nil {
		w.Close()
		return nil, fmt.Errorf("the worker's address: %w", err)
	}
	return w, nil
}

func (w *Worker) open(settings map[string]string, peers int) error {
	var config *C.ucp_config_t
	if err := check(C.config_read(&config)); err != nil { //nolint:gocritic // of the check that cgo adds
		return fmt.Errorf("reading the UCX_ variables: %w", err)
	}
	defer C.config_release(config)
	for name, value := range settings {
		if err := check(C.config_modify(config, (*C.char)(dl.CString(name)), (*C.char)(dl.CString(value)))); err != nil {
			return fmt.Errorf("UCX_%s=%.80q: %w", name, value, err)
		}
	}
	return check(C.volley_ucx_open(w.raw, config, C.size_t(peers)))
}

// Info is UCX's own description of the transports and devices in use.
func (w *Worker) Info() string {
	text := C.context_info(w.raw)
	defer C.free(unsafe.Pointer(text))
	return C.GoString(text)
}

// Address is what other workers pass to Connect.
func (w *Worker) Address() []byte { return w.address }

func (w *Worker) readAddress() error {
	var address *C.ucp_address_t
	var length C.size_t
	if err := check(C.get_address(w.raw, &address, &length)); err != nil { //nolint:gocritic // of the check that cgo adds
		return err
	}
	defer C.release_address(w.raw, address)
	w.address = C.GoBytes(unsafe.Pointer(address), C.int(length))
	id := C.uint64_t(idOf(w.address))
	w.raw.hello, w.raw.answer = C.hello{from: id}, C.hello{from: id, is_answer: 1}
	return nil
}

// Descriptor becomes readable on an event after Arm. It belongs to the worker.
func (w *Worker) Descriptor() (int, error) {
	var fd C.int
	err := check(C.get_efd(w.raw, &fd))
	return int(fd), err
}

// closingTime bounds the wait for an adapter to flush its queues.
const closingTime = time.Second

// Close drops all that is pending. Every endpoint must have been disconnected.
func (w *Worker) Close() {
	deadline := time.Now().Add(closingTime)
	for len(w.closing) > 0 && time.Now().Before(deadline) {
		w.Poll()
	}
	w.Poll()
	for i := range w.used {
		for w.ops[i].request != nil && time.Now().Before(deadline) {
			w.Cancel(i)
			w.Poll()
		}
	}
	C.volley_ucx_destroy_worker(w.raw)
	for r := range w.regions.All() {
		w.unmapRegion(r)
	}
	C.volley_ucx_cleanup(w.raw)
	w.readHellos() // which frees them
	for e := range w.connecting {
		C.free(unsafe.Pointer(e.raw))
	}
	for _, e := range w.closing {
		C.free(unsafe.Pointer(e.raw))
	}
	unix.Munmap(w.memory)
	*w = Worker{}
}
