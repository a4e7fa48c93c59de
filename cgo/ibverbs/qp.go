//go:build verbs && linux

package ibverbs

/*
#include <endian.h>
#include <infiniband/verbs.h>
#include "call.h"

enum { POST_BATCH = 64 };

struct work { uint64_t id, local, remote, operand, value; uint32_t length, local_key, remote_key, immediate, opcode, flags; };

int volley_post_send(struct data_call *call) {
	struct work *work = call->items;
	int count = call->count;
	struct ibv_send_wr requests[POST_BATCH], *bad;
	struct ibv_sge parts[POST_BATCH];
	for (int i = 0; i < count; i++) {
		struct work *w = &work[i];
		parts[i] = (struct ibv_sge){w->local, w->length, w->local_key};
		struct ibv_send_wr *r = &requests[i]; // not cleared, which would take longer than all the rest
		r->wr_id = w->id, r->next = i + 1 < count ? r + 1 : NULL;
		r->sg_list = &parts[i], r->num_sge = w->length > 0; // some adapters take a length of 0 for 2 GiB
		r->opcode = w->opcode, r->send_flags = w->flags, r->imm_data = htobe32(w->immediate);
		r->wr.rdma.remote_addr = w->remote, r->wr.rdma.rkey = w->remote_key;
		if (w->opcode == IBV_WR_ATOMIC_FETCH_AND_ADD || w->opcode == IBV_WR_ATOMIC_CMP_AND_SWP) {
			r->wr.atomic.compare_add = w->operand;
			r->wr.atomic.swap = w->value;
			r->wr.atomic.rkey = w->remote_key;
		}
	}
	return ibv_post_send(call->queue, requests, &bad);
}
*/
import "C"

import (
	"math/bits"
	"unsafe"
)

// PostBatch is the most that one Post takes.
const PostBatch = C.POST_BATCH

// A QP is a reliable, connected queue pair.
type QP struct {
	Number uint32
	Inline int // how many bytes a request itself can hold, which may be fewer than were asked for
	raw    *C.struct_ibv_qp
}

// QPSizes are what a queue pair is made with. Receives is for one without an SRQ.
type QPSizes struct{ Sends, Receives, Inline int }

// NewQP returns a queue pair in the state RESET. srq may be nil.
func (c *Context) NewQP(cq *CQ, srq *SRQ, sizes QPSizes) (*QP, error) {
	attr := C.struct_ibv_qp_init_attr{
		send_cq: cq.raw, recv_cq: cq.raw, qp_type: C.IBV_QPT_RC,
		cap: C.struct_ibv_qp_cap{max_send_wr: C.uint32_t(sizes.Sends), max_send_sge: 1, max_inline_data: C.uint32_t(sizes.Inline)},
	}
	if srq != nil {
		attr.srq = srq.raw
	} else {
		attr.cap.max_recv_wr, attr.cap.max_recv_sge = C.uint32_t(sizes.Receives), 1
	}
	raw, errno := C.ibv_create_qp(c.domain, &attr) //nolint:gocritic // it sees the code that cgo generates
	if raw == nil {
		return nil, failed("ibv_create_qp", errno)
	}
	return &QP{uint32(raw.qp_num), min(int(attr.cap.max_inline_data), sizes.Inline), raw}, nil
}

// Close destroys the queue pair.
func (p *QP) Close() error { return check("ibv_destroy_qp", C.ibv_destroy_qp(p.raw)) }

// QPAttr is part of struct ibv_qp_attr. MTU is in bytes.
type QPAttr struct {
	Port, PKeyIndex, MTU              int
	DestQP, SendPSN, ReceivePSN       uint32
	ReadsOut, ReadsIn                 int
	Atomics                           bool // the peer may use them
	Timeout, Retries                  int
	RNRTimer, RNRRetries              int
	DestLID                           uint16
	ServiceLevel                      int
	Global                            bool // packets have a global route header, with what follows
	DestGID                           [16]byte
	SourceGID, TrafficClass, HopLimit int
}

// Connect takes the queue pair from RESET to RTS, and lets its peer read. On RoCE it may wait
// while the kernel looks for the peer's link address.
func (p *QP) Connect(a QPAttr) error {
	attr := C.struct_ibv_qp_attr{
		port_num: C.uint8_t(a.Port), pkey_index: C.uint16_t(a.PKeyIndex), qp_access_flags: C.IBV_ACCESS_REMOTE_READ | C.IBV_ACCESS_REMOTE_WRITE,
		path_mtu: uint32(bits.Len(uint(a.MTU)) - 8), dest_qp_num: C.uint32_t(a.DestQP),
		sq_psn: C.uint32_t(a.SendPSN), rq_psn: C.uint32_t(a.ReceivePSN),
		max_rd_atomic: C.uint8_t(a.ReadsOut), max_dest_rd_atomic: C.uint8_t(a.ReadsIn),
		timeout: C.uint8_t(a.Timeout), retry_cnt: C.uint8_t(a.Retries),
		min_rnr_timer: C.uint8_t(a.RNRTimer), rnr_retry: C.uint8_t(a.RNRRetries),
		ah_attr: C.struct_ibv_ah_attr{dlid: C.uint16_t(a.DestLID), sl: C.uint8_t(a.ServiceLevel), port_num: C.uint8_t(a.Port)},
	}
	if a.Atomics {
		attr.qp_access_flags |= C.IBV_ACCESS_REMOTE_ATOMIC
	}
	if a.Global {
		attr.ah_attr.is_global = 1
		attr.ah_attr.grh = C.struct_ibv_global_route{
			dgid: a.DestGID, sgid_index: C.uint8_t(a.SourceGID),
			traffic_class: C.uint8_t(a.TrafficClass), hop_limit: C.uint8_t(a.HopLimit),
		}
	}
	for _, step := range [...]struct {
		name  string
		state uint32
		mask  C.int
	}{
		{"INIT", C.IBV_QPS_INIT, C.IBV_QP_PKEY_INDEX | C.IBV_QP_PORT | C.IBV_QP_ACCESS_FLAGS},
		{"RTR", C.IBV_QPS_RTR, C.IBV_QP_AV | C.IBV_QP_PATH_MTU | C.IBV_QP_DEST_QPN | C.IBV_QP_RQ_PSN | C.IBV_QP_MAX_DEST_RD_ATOMIC | C.IBV_QP_MIN_RNR_TIMER},
		{"RTS", C.IBV_QPS_RTS, C.IBV_QP_SQ_PSN | C.IBV_QP_MAX_QP_RD_ATOMIC | C.IBV_QP_RETRY_CNT | C.IBV_QP_RNR_RETRY | C.IBV_QP_TIMEOUT},
	} {
		attr.qp_state = step.state
		if err := check("ibv_modify_qp to "+step.name, C.ibv_modify_qp(p.raw, &attr, C.IBV_QP_STATE|step.mask)); err != nil {
			return err
		}
	}
	return nil
}

// Query returns the MTU, traffic class, timers and limits on reads that the device has.
func (p *QP) Query() (QPAttr, error) {
	var a C.struct_ibv_qp_attr
	var initial C.struct_ibv_qp_init_attr
	const mask = C.IBV_QP_AV | C.IBV_QP_PATH_MTU | C.IBV_QP_TIMEOUT | C.IBV_QP_RETRY_CNT | C.IBV_QP_MIN_RNR_TIMER | C.IBV_QP_RNR_RETRY |
		C.IBV_QP_MAX_QP_RD_ATOMIC | C.IBV_QP_MAX_DEST_RD_ATOMIC
	err := check("ibv_query_qp", C.ibv_query_qp(p.raw, &a, mask, &initial)) //nolint:gocritic // it sees the code that cgo generates
	return QPAttr{
		MTU: 128 << a.path_mtu, TrafficClass: int(a.ah_attr.grh.traffic_class), ReadsOut: int(a.max_rd_atomic), ReadsIn: int(a.max_dest_rd_atomic),
		Timeout: int(a.timeout), Retries: int(a.retry_cnt), RNRTimer: int(a.min_rnr_timer), RNRRetries: int(a.rnr_retry),
	}, err
}

// Halt puts the queue pair into the error state, in which it neither sends nor receives.
func (p *QP) Halt() error {
	return check("ibv_modify_qp to ERR", C.ibv_modify_qp(p.raw, &C.struct_ibv_qp_attr{qp_state: C.IBV_QPS_ERR}, C.IBV_QP_STATE))
}

// An Opcode is an enum ibv_wr_opcode.
type Opcode uint32

// What Work can do. A Send carries its Immediate.
const (
	Send        Opcode = C.IBV_WR_SEND_WITH_IMM
	Read        Opcode = C.IBV_WR_RDMA_READ
	Write       Opcode = C.IBV_WR_RDMA_WRITE
	FetchAdd    Opcode = C.IBV_WR_ATOMIC_FETCH_AND_ADD
	CompareSwap Opcode = C.IBV_WR_ATOMIC_CMP_AND_SWP
)

// Flags is a set of enum ibv_send_flags.
type Flags uint32

// The members of Flags.
const (
	Signaled Flags = C.IBV_SEND_SIGNALED
	Inline   Flags = C.IBV_SEND_INLINE
)

// Work is a request for a send queue, with the layout of struct work. The top bit of its ID is 0.
type Work struct {
	ID, Local, Remote                      uint64
	Operand, Value                         uint64 // of an atomic
	Length, LocalKey, RemoteKey, Immediate uint32
	Opcode                                 Opcode
	Flags                                  Flags
}

var _ [C.sizeof_struct_work]byte = [unsafe.Sizeof(Work{})]byte{}

var postSend = C.volley_post_send

// Post hands 1 to PostBatch requests to the device.
func (p *QP) Post(work []Work) error {
	if len(work) > PostBatch {
		panic("ibverbs: too much work for one Post")
	}
	call := dataCall{unsafe.Pointer(p.raw), unsafe.Pointer(&work[0]), len(work)}
	return check("ibv_post_send", C.int(call.run(postSend)))
}
