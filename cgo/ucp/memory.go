//go:build ucx && linux

package ucp

/*
#include "binding.h"

static ucs_status_t mem_map(worker *w, uintptr_t address, size_t length, ucp_mem_h *memh) {
	ucp_mem_map_params_t params = {
		.field_mask = UCP_MEM_MAP_PARAM_FIELD_ADDRESS | UCP_MEM_MAP_PARAM_FIELD_LENGTH | UCP_MEM_MAP_PARAM_FIELD_MEMORY_TYPE,
		.address = (void *)address,
		.length = length,
		.memory_type = UCS_MEMORY_TYPE_HOST,
	};
	return volley_ucx.ucp_mem_map(w->context, &params, memh);
}

static void mem_unmap(worker *w, ucp_mem_h memh) { volley_ucx.ucp_mem_unmap(w->context, memh); }
*/
import "C"

import (
	"slices"
	"unsafe"
)

// A region is memory that stays registered between transfers.
type region struct {
	memory []byte
	memh   C.ucp_mem_h // nil if UCX has refused to register it again
	failed []*C.op     // those that have ended in an error, and are not yet reported
}

// Register has the transfers that lie in memory share one registration, until Deregister or Close. It must not be in Go's
// heap, nor overlap what is registered.
func (w *Worker) Register(memory []byte) error {
	r := &region{memory: memory}
	if err := w.mapRegion(r); err != nil {
		return err
	}
	w.regions.Add(memory, r)
	return nil
}

// Deregister undoes Register, if there was one. No operation may be using the memory.
func (w *Worker) Deregister(memory []byte) {
	if r, found := w.regions.Remove(memory); found {
		w.unmapRegion(r)
	}
}

func (w *Worker) mapRegion(r *region) error {
	var memh C.ucp_mem_h
	err := check(C.mem_map(w.raw, address(unsafe.SliceData(r.memory)), C.size_t(len(r.memory)), &memh)) //nolint:gocritic // of the check that cgo adds
	if err == nil {
		r.memh = memh
	}
	return err
}

func (w *Worker) unmapRegion(r *region) {
	if r.memh != nil {
		C.mem_unmap(w.raw, r.memh)
		r.memh = nil
	}
}

// handleFor returns the registration for a new transfer of buf, or nil if UCX is to make its own.
func (w *Worker) handleFor(buf []byte) C.ucp_mem_h {
	if r, _, found := w.regions.Find(buf); found && len(r.failed) == 0 {
		return r.memh
	}
	return nil
}

// withhold keeps back the completion of a transfer that has failed. Its peer may hold the region's remote key, which UCX
// invalidates only if it made the registration itself.
func (w *Worker) withhold(o *C.op) {
	for r := range w.regions.All() {
		if r.memh == o.memh {
			if len(r.failed) == 0 {
				w.exposed = append(w.exposed, r)
			}
			r.failed = append(r.failed, o)
			return
		}
	}
}

// renewKeys registers each exposed region afresh once no other transfer needs its key, and then queues the completions that
// were withheld. It reports whether there were any.
func (w *Worker) renewKeys() (queued bool) {
	w.exposed = slices.DeleteFunc(w.exposed, func(r *region) bool {
		if w.inTransfer(r.memh) {
			return false
		}
		w.unmapRegion(r)
		_ = w.mapRegion(r) // without it, UCX registers each transfer
		for _, o := range r.failed {
			o.memh = nil
			C.volley_ucx_complete(o, o.status)
		}
		r.failed, queued = nil, true
		return true
	})
	return queued
}

// inTransfer reports whether an operation that has this handle is yet to be posted, to complete, or to be taken by Next.
func (w *Worker) inTransfer(memh C.ucp_mem_h) bool {
	for _, queue := range [...]C.op_queue{w.raw.unposted, w.raw.completed} {
		for o := queue.first; o != nil; o = o.next {
			if o.memh == memh {
				return true
			}
		}
	}
	return slices.ContainsFunc(w.ops[:w.used], func(o C.op) bool { return o.memh == memh && o.request != nil })
}
