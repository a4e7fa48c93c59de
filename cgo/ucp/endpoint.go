//go:build ucx && linux

package ucp

/*
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include "binding.h"

// UCX calls the device of each of its shared-memory transports "memory".
static bool shares_memory(endpoint *e) {
	char *text = NULL;
	size_t length;
	FILE *stream = open_memstream(&text, &length);
	if (!stream)
		return true;
	volley_ucx.ucp_ep_print_info(e->handle, stream);
	fclose(stream);
	bool found = !text || strstr(text, "/memory");
	free(text);
	return found;
}
*/
import "C"

import (
	"hash/fnv"
	"slices"
	"unsafe"
)

// An Endpoint leads to another worker. If that worker fails, sends return an error. It takes no send until
// both workers have called Connect, and a handshake has finished.
//
// The handshake keeps UCX's wire-up messages from being queued on a TCP connection that is still being made. If
// the peer dies while one is queued, UCX aborts the process, or writes to freed memory if it was built without
// assertions. So each end waits for its own direction to connect, and then sends a hello, which needs no wire-up.
// Once the peer's hello has come too, it sends an answer, which starts the wire-up. A hello that comes before
// Connect is dropped, and the peer's answer then stands for it.
type Endpoint struct {
	raw  *C.endpoint
	peer workerID

	sharesMemory bool

	last      step
	heard     bool // a hello or an answer has come
	connected bool // the handshake has ended, well or not
	unwanted  bool // Disconnect has been called
}

// A step is one that an endpoint has started. It is over unless the endpoint is holding.
type step uint8

const (
	flushStep step = iota // ends when this direction has connected
	helloStep
	answerStep
)

// A workerID is the hash of a worker's address, which holds a random number.
type workerID uint64

func idOf(address []byte) workerID {
	hash := fnv.New64a()
	hash.Write(address)
	return workerID(hash.Sum64())
}

// Connect starts to connect. UCX trusts address, which must come from Address.
func (w *Worker) Connect(address []byte) (*Endpoint, error) {
	e := &Endpoint{raw: (*C.endpoint)(C.malloc(C.sizeof_endpoint)), peer: idOf(address)}
	if err := check(C.volley_ucx_connect(w.raw, chars(address), e.raw)); err != nil {
		C.free(unsafe.Pointer(e.raw))
		return nil, err
	}
	e.sharesMemory = bool(C.shares_memory(e.raw))
	w.endpoints[e.peer] = append(w.endpoints[e.peer], e)
	w.connecting[e] = struct{}{}
	w.raw.unblocked = true // Poll takes the next step
	return e, nil
}

// Disconnect has the next polls close e, without waiting for its peer. Transfers that are under way then fail.
//
// An endpoint that is still connecting is closed once it has connected or failed. Otherwise this worker
// could reply to the peer's wire-up from a new endpoint, at which UCX 1.13 aborts the peer.
func (w *Worker) Disconnect(e *Endpoint) {
	e.unwanted = true
	if !e.connected {
		return
	}
	delete(w.connecting, e)
	w.closing = append(w.closing, e)
	w.raw.unblocked = true
	if e.sharesMemory {
		w.revokeBuffers(e)
	}
	w.forget(e)
}

func (w *Worker) revokeBuffers(e *Endpoint) {
	for i := range w.used {
		if o := &w.ops[i]; o.revoker == address(e.raw) {
			C.volley_ucx_revoke(o)
			o.revoker = 0
		}
	}
}

func (w *Worker) forget(e *Endpoint) {
	w.endpoints[e.peer] = slices.DeleteFunc(w.endpoints[e.peer], func(other *Endpoint) bool { return other == e })
	if len(w.endpoints[e.peer]) == 0 {
		delete(w.endpoints, e.peer)
	}
}

// closeUnwanted closes the endpoints that have been disconnected. One that has a full socket must fail first.
func (w *Worker) closeUnwanted() {
	if len(w.closing) == 0 {
		return
	}
	full := w.fullSockets()
	w.closing = slices.DeleteFunc(w.closing, func(e *Endpoint) bool {
		if e.shutDownAmong(full) {
			w.raw.unblocked = true
			return false
		}
		C.volley_ucx_disconnect(e.raw)
		return true
	})
}

// readHellos passes the hellos that have come to the endpoints that lead to their senders.
func (w *Worker) readHellos() {
	for w.raw.hellos != nil {
		h := w.raw.hellos
		w.raw.hellos = h.next
		for _, e := range w.endpoints[workerID(h.message.from)] {
			e.heard = true
			if e.last == answerStep && h.message.is_answer == 0 { // the peer has connected again, and may have dropped the last answer
				e.last = helloStep
				w.connecting[e] = struct{}{}
			}
		}
		C.free(unsafe.Pointer(h))
	}
}

// advanceHandshakes takes each endpoint that is connecting as far as it can go.
func (w *Worker) advanceHandshakes() {
	w.readHellos()
	for e := range w.connecting {
		done := e.advance()
		if !done {
			continue
		}
		e.connected = true
		delete(w.connecting, e)
		if e.unwanted {
			w.Disconnect(e)
		}
	}
}

func (e *Endpoint) advance() (done bool) {
	for !e.raw.holding {
		switch {
		case e.raw.failure != C.UCS_OK || e.last == answerStep:
			return true
		case e.last == flushStep:
			C.volley_ucx_hello(e.raw)
		case e.heard:
			C.volley_ucx_answer(e.raw)
		default:
			return false
		}
		e.last++
	}
	return false
}
