//go:build verbs && linux

package ibverbs

/*
#include <infiniband/verbs.h>
#include "call.h"

enum { RECEIVE_BATCH = 32 };

struct receive { uint64_t address; uint32_t length, key; int32_t number; };

static void chain(struct ibv_recv_wr *requests, struct ibv_sge *parts, struct receive *r, int count) {
	for (int i = 0; i < count; i++) {
		parts[i] = (struct ibv_sge){r[i].address, r[i].length, r[i].key};
		requests[i] = (struct ibv_recv_wr){1ull << 63 | r[i].number, i + 1 < count ? &requests[i + 1] : NULL, &parts[i], 1};
	}
}

int volley_post_srq_recv(struct data_call *call) {
	struct ibv_recv_wr requests[RECEIVE_BATCH], *bad;
	struct ibv_sge parts[RECEIVE_BATCH];
	chain(requests, parts, call->items, call->count);
	return ibv_post_srq_recv(call->queue, requests, &bad);
}

int volley_post_recv(struct data_call *call) {
	struct ibv_recv_wr requests[RECEIVE_BATCH], *bad;
	struct ibv_sge parts[RECEIVE_BATCH];
	chain(requests, parts, call->items, call->count);
	return ibv_post_recv(call->queue, requests, &bad);
}
*/
import "C"

import (
	"slices"
	"unsafe"
)

// A Buffer is registered memory for one message. It has the layout of struct receive.
type Buffer struct {
	Address     uint64
	Length, Key uint32
	Number      int32 // which its Completion has; not negative
}

var _ [C.sizeof_struct_receive]byte = [unsafe.Sizeof(Buffer{})]byte{}

// An SRQ is a receive queue that queue pairs share.
type SRQ struct{ raw *C.struct_ibv_srq }

// NewSRQ returns an empty queue with room for so many buffers.
func (c *Context) NewSRQ(buffers int) (*SRQ, error) {
	attr := C.struct_ibv_srq_init_attr{attr: C.struct_ibv_srq_attr{max_wr: C.uint32_t(buffers), max_sge: 1}}
	raw, errno := C.ibv_create_srq(c.domain, &attr) //nolint:gocritic // it sees the code that cgo generates
	if raw == nil {
		return nil, failed("ibv_create_srq", errno)
	}
	return &SRQ{raw}, nil
}

// Close comes after that of every queue pair.
func (q *SRQ) Close() error { return check("ibv_destroy_srq", C.ibv_destroy_srq(q.raw)) }

var postSRQRecv, postRecv = C.volley_post_srq_recv, C.volley_post_recv

// Receive posts buffers.
func (q *SRQ) Receive(buffers []Buffer) error {
	return check("ibv_post_srq_recv", receive(postSRQRecv, unsafe.Pointer(q.raw), buffers))
}

// Receive posts buffers to a queue pair that has no SRQ, and has left the state RESET.
func (p *QP) Receive(buffers []Buffer) error {
	return check("ibv_post_recv", receive(postRecv, unsafe.Pointer(p.raw), buffers))
}

func receive(verb, queue unsafe.Pointer, buffers []Buffer) C.int {
	for some := range slices.Chunk(buffers, C.RECEIVE_BATCH) {
		call := dataCall{queue, unsafe.Pointer(&some[0]), len(some)}
		if status := call.run(verb); status != 0 {
			return C.int(status)
		}
	}
	return 0
}
