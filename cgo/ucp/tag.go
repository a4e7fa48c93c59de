//go:build ucx && linux

package ucp

/*
#cgo noescape inject
#cgo nocallback inject
#cgo nocallback send_op
#cgo nocallback poll_worker
#cgo nocallback volley_ucx_cancel
#cgo nocallback volley_ucx_arm
#include "binding.h"

// cgo checks every pointer to a type that holds pointers, at a cost. These are all C's own.
static ucs_status_t inject(uintptr_t e, ucp_tag_t tag, const char *payload, size_t length) { return volley_ucx_inject((endpoint *)e, tag, payload, length); }
static ucs_status_t send_op(uintptr_t e, uintptr_t o) { return volley_ucx_send((endpoint *)e, (op *)o); }
static void poll_worker(uintptr_t w) { volley_ucx_poll((worker *)w); }
*/
import "C"

import "unsafe"

// MaxInject is the longest payload for Inject.
const MaxInject = C.MAX_INJECT

func address[T any](p *T) C.uintptr_t { return C.uintptr_t(uintptr(unsafe.Pointer(p))) }

// Inject sends a copy of payload, with no completion. It takes nothing while an earlier copy waits.
func (e *Endpoint) Inject(tag uint64, payload []byte) (taken bool, err error) {
	if e.raw.failure != C.UCS_OK || !e.connected || bool(e.raw.holding) {
		return false, check(e.raw.failure)
	}
	if len(payload) > MaxInject {
		return false, Status(C.UCS_ERR_EXCEEDS_LIMIT)
	}
	err = check(C.inject(address(e.raw), C.ucp_tag_t(tag), chars(payload), C.size_t(len(payload))))
	return err == nil, err
}

// RendezvousFrom is what UCX_RNDV_THRESH must be. A receive cannot be ended once it has the first of several eager
// fragments, even if their sender dies. A rendezvous can, so it is used for all that may not fit one segment of 8 KiB.
const RendezvousFrom = 8000

// prepare takes nil for a peer that is not known.
func (w *Worker) prepare(op int, peer *Endpoint, tag uint64, buf []byte) *C.op {
	o := &w.ops[op]
	o.revoker, o.memh = 0, nil
	switch {
	case len(buf) < RendezvousFrom:
	case peer != nil && peer.sharesMemory:
		o.revoker = address(peer.raw)
	default:
		o.memh = w.handleFor(buf)
	}
	o.worker, o.index, o.cancelled = w.raw, C.int32_t(op), false
	o.tag, o.buffer, o.length = C.ucp_tag_t(tag), address(unsafe.SliceData(buf)), C.size_t(len(buf))
	w.used = max(w.used, op+1)
	return o
}

// Send starts a send, which completes if it is taken.
func (w *Worker) Send(op int, to *Endpoint, tag uint64, buf []byte) (taken bool, err error) {
	if to.raw.failure != C.UCS_OK || !to.connected {
		return false, check(to.raw.failure)
	}
	err = check(C.send_op(address(to.raw), address(w.prepare(op, to, tag, buf))))
	return err == nil, err
}

// Recv queues a receive for a message that has tag's bits wherever mask has a one. If only one peer sends such
// messages, from leads to it, and Disconnect then ends a receive that has matched. Otherwise from is nil.
func (w *Worker) Recv(op int, from *Endpoint, tag, mask uint64, buf []byte) {
	o, queue := w.prepare(op, from, tag, buf), &w.raw.unposted
	o.mask, o.next = C.ucp_tag_t(mask), nil
	if queue.first == nil {
		queue.first = o
	} else {
		queue.last.next = o
	}
	queue.last = o
}

// Cancel withdraws a receive, unless it has matched. After true it has no completion.
func (w *Worker) Cancel(op int) (withdrawn bool) { return bool(C.volley_ucx_cancel(&w.ops[op])) }

// Poll posts the queued receives, and makes progress.
func (w *Worker) Poll() {
	C.poll_worker(address(w.raw))
	if w.raw.unblocked {
		w.raw.unblocked = false
		w.advanceHandshakes()
		w.closeUnwanted()
	}
}

// Arm prepares Descriptor, or returns false if there is work for Poll or Next, or a send that
// was refused is worth another try.
func (w *Worker) Arm() bool { return bool(C.volley_ucx_arm(w.raw)) && !w.renewKeys() }

// A Completion ends an operation.
type Completion struct {
	Op        int
	Tag       uint64
	Len       int
	Err       error
	Cancelled bool // Cancel caused Err
}

// Next takes the oldest completion, if there is one.
func (w *Worker) Next() (c Completion, ok bool) {
	for {
		if w.raw.completed.first == nil && len(w.exposed) > 0 {
			w.renewKeys()
		}
		o := w.raw.completed.first
		if o == nil {
			return c, false
		}
		w.raw.completed.first = o.next
		if o.status == C.UCS_OK || o.memh == nil {
			return Completion{int(o.index), uint64(o.tag), int(o.length), check(o.status), bool(o.cancelled) && o.status == C.UCS_ERR_CANCELED}, true
		}
		w.withhold(o)
	}
}
