//go:build ofi && linux

package fabric

/*
#cgo noescape inject
#cgo nocallback inject
#include <stdlib.h>
#include "binding.h"

// cgo checks every pointer to a type that holds pointers, at a cost. The endpoint is C's own.
#define ENDPOINT(e) ((volley_fi_endpoint *)e)
static int inject(uintptr_t e, fi_addr_t to, uint64_t tag, char *buf, size_t length) { return volley_fi_inject(ENDPOINT(e), to, tag, buf, length); }
static int receive(uintptr_t e, int op, uint64_t tag, uint64_t ignore, uintptr_t buf, size_t length) { return volley_fi_recv(ENDPOINT(e), op, tag, ignore, buf, length); }
static void poll_endpoint(uintptr_t e) { volley_fi_poll(ENDPOINT(e)); }
*/
import "C"

import (
	"fmt"
	"unsafe"

	"github.com/volley/volley/cgo/dl"
)

// An Endpoint has a domain, an address vector and a completion queue of its own. Only one goroutine may use
// it at a time. The buffer of a Send or a Recv must stay in place until its completion, or Close.
type Endpoint struct {
	c     *C.volley_fi_endpoint
	batch [C.VOLLEY_FI_BATCH]Completion
}

// A Completion ends the operation with a number.
type Completion struct {
	Op  int
	Tag uint64
	Len int
	Err Error // or 0
}

// Config is what an Endpoint is made with.
type Config struct {
	Name  string // its address, unless that is left to the provider
	Peers int
	Ops   int    // operations are numbered below this
	Arena []byte // memory outside Go's heap, which is registered once if the provider needs that

	// Waitable asks for a descriptor.
	Waitable bool

	// TagAsData avoids the provider's masks. Inject sends under the tag 0, with the real tag as completion data,
	// and a Recv that has a mask is posted for the tag 0.
	TagAsData bool
}

func addressOf(b []byte) C.uintptr_t {
	return C.uintptr_t(uintptr(unsafe.Pointer(unsafe.SliceData(b))))
}

func (e *Endpoint) handle() C.uintptr_t { return C.uintptr_t(uintptr(unsafe.Pointer(e.c))) }

// Open makes an endpoint, and enables it.
func (o Offer) Open(config Config) (e *Endpoint, err error) {
	e = &Endpoint{c: (*C.volley_fi_endpoint)(C.calloc(1, C.sizeof_volley_fi_endpoint))}
	e.c.op_count, e.c.arena, e.c.arena_size = C.int(config.Ops), addressOf(config.Arena), C.uintptr_t(len(config.Arena))
	if config.Waitable {
		e.c.waitable = 1
	}
	if config.TagAsData {
		e.c.tag_as_data = 1
	}
	var step *C.char
	dl.Guard(func() {
		err = check(C.volley_fi_open(e.c, o.info, (*C.char)(dl.CString(config.Name)), C.int(config.Peers), &step)) //nolint:gocritic // it sees cgo's own code
	})
	if err != nil {
		_ = e.Close() // err is the cause
		return nil, fmt.Errorf("%s: %w", C.GoString(step), err)
	}
	return e, nil
}

// Offer returns the one that e was made from, which is good until Close.
func (e *Endpoint) Offer() Offer { return offerOf(e.c.info) }

// Close discards what is pending.
func (e *Endpoint) Close() error { return check(C.volley_fi_close(e.c)) }

// longestAddress is well above FI_NAME_MAX.
const longestAddress = 1024

// Address is for a peer's Insert.
func (e *Endpoint) Address() ([]byte, error) {
	address, length := make([]byte, longestAddress), C.size_t(longestAddress)
	if err := check(C.volley_fi_address(e.c, unsafe.Pointer(&address[0]), &length)); err != nil {
		return nil, fmt.Errorf("fi_getname: %w", err)
	}
	return address[:length], nil
}

// Insert returns the number by which to send to an address.
func (e *Endpoint) Insert(address []byte) (uint64, error) {
	padded := make([]byte, longestAddress+1) // the provider is not told the length
	copy(padded[:longestAddress], address)
	var peer C.fi_addr_t
	if err := check(C.volley_fi_insert(e.c, unsafe.Pointer(&padded[0]), &peer)); err != nil {
		return 0, fmt.Errorf("fi_av_insert: %w", err)
	}
	return uint64(peer), nil
}

func taken(status C.int) (bool, error) {
	if status == -C.FI_EAGAIN {
		return false, nil
	}
	return status == 0, check(status)
}

// Inject is fi_tinject. Like Send and Recv, it returns false for FI_EAGAIN.
func (e *Endpoint) Inject(to, tag uint64, payload []byte) (bool, error) {
	start := (*C.char)(unsafe.Pointer(unsafe.SliceData(payload))) // with this type, cgo does not search it for pointers
	return taken(C.inject(e.handle(), C.fi_addr_t(to), C.uint64_t(tag), start, C.size_t(len(payload))))
}

// Send is fi_tsend.
func (e *Endpoint) Send(op int, to, tag uint64, buf []byte) (bool, error) {
	return taken(C.volley_fi_send(e.c, C.int(op), C.fi_addr_t(to), C.uint64_t(tag), addressOf(buf), C.size_t(len(buf))))
}

// Recv is fi_trecv from any source.
func (e *Endpoint) Recv(op int, tag, ignore uint64, buf []byte) (bool, error) {
	return taken(C.receive(e.handle(), C.int(op), C.uint64_t(tag), C.uint64_t(ignore), addressOf(buf), C.size_t(len(buf))))
}

// Cancel reports whether the operation is over. If not, its completion is to come.
func (e *Endpoint) Cancel(op int) bool { return C.volley_fi_cancel(e.c, C.int(op)) == 1 }

// Poll makes progress. Its result is good until the next Poll.
func (e *Endpoint) Poll() []Completion {
	C.poll_endpoint(e.handle())
	batch := e.batch[:e.c.ready]
	e.c.ready = 0
	for i := range batch {
		c := &e.c.completions[i]
		batch[i] = Completion{int(c.op), uint64(c.tag), int(c.length), Error(c.error)}
	}
	return batch
}

// Descriptor is the queue's wait object, or is negative if it has none.
func (e *Endpoint) Descriptor() int { return int(e.c.descriptor) }

// TryWait reports whether it is safe to sleep.
func (e *Endpoint) TryWait() bool { return C.volley_fi_trywait(e.c) == 0 }
