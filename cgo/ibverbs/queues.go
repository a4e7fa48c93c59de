//go:build verbs && linux

package ibverbs

/*
#cgo noescape poll_queues
#cgo nocallback poll_queues
#cgo nocallback ibv_req_notify_cq
#include <endian.h>
#include <errno.h>
#include <stdlib.h>
#include <infiniband/verbs.h>

enum { POLL_BATCH = 32 };

struct buffers { uint64_t base; uint32_t size, key; };
struct completion { uint64_t id; uint32_t status, vendor, qp, length, immediate; };

static int poll_queues(struct ibv_cq *cq, struct ibv_srq *srq, struct buffers *buffers,
		uint32_t *refill, int refills, struct completion *out, int most) {
	if (refills > 0) {
		struct ibv_recv_wr requests[POLL_BATCH], *bad;
		struct ibv_sge parts[POLL_BATCH];
		for (int i = 0; i < refills; i++) {
			parts[i] = (struct ibv_sge){buffers->base + (uint64_t)refill[i] * buffers->size, buffers->size, buffers->key};
			requests[i] = (struct ibv_recv_wr){1ull << 63 | refill[i], i + 1 < refills ? &requests[i + 1] : NULL, &parts[i], 1};
		}
		int status = ibv_post_srq_recv(srq, requests, &bad);
		if (status)
			return -abs(status);
	}
	struct ibv_wc found[POLL_BATCH];
	int count = most ? ibv_poll_cq(cq, most, found) : 0;
	for (int i = 0; i < count; i++) {
		struct ibv_wc *w = &found[i];
		out[i] = (struct completion){w->wr_id, w->status, w->vendor_err, w->qp_num, w->byte_len, be32toh(w->imm_data)};
	}
	return count < 0 ? -EIO : count;
}

static int take_notification(struct ibv_comp_channel *channel) {
	struct ibv_cq *cq;
	void *context;
	if (ibv_get_cq_event(channel, &cq, &context))
		return errno ? errno : EIO;
	ibv_ack_cq_events(cq, 1);
	return 0;
}
*/
import "C"

import (
	"errors"
	"fmt"
	"os"
	"syscall"
	"unsafe"
)

// PollBatch is the most that one Poll refills or returns.
const PollBatch = C.POLL_BATCH

// Queues are what a device's queue pairs share: a receive queue, a completion queue and its channel.
type Queues struct {
	context *Context
	channel *C.struct_ibv_comp_channel
	cq      *C.struct_ibv_cq
	srq     *C.struct_ibv_srq
	buffers *C.struct_buffers
}

// Buffers are receive buffers of one size that lie side by side in a region. They count from 0.
type Buffers struct {
	Base        uintptr
	Size, Count int
	Key         uint32
}

// NewQueues returns queues with no buffer posted.
func (c *Context) NewQueues(completions int, b Buffers) (*Queues, error) {
	q := &Queues{context: c, buffers: &C.struct_buffers{C.uint64_t(b.Base), C.uint32_t(b.Size), C.uint32_t(b.Key)}}
	if err := q.create(completions, b.Count); err != nil {
		_ = q.Close() // err is the cause
		return nil, err
	}
	return q, nil
}

func (q *Queues) create(completions, receives int) (errno error) {
	c := q.context
	q.channel, errno = C.ibv_create_comp_channel(c.raw)
	if q.channel == nil {
		return failed("ibv_create_comp_channel", errno)
	}
	q.cq, errno = C.ibv_create_cq(c.raw, C.int(completions), nil, q.channel, 0)
	if q.cq == nil {
		return failed("ibv_create_cq", errno)
	}
	attr := C.struct_ibv_srq_init_attr{attr: C.struct_ibv_srq_attr{max_wr: C.uint32_t(receives), max_sge: 1}}
	q.srq, errno = C.ibv_create_srq(c.domain, &attr) //nolint:gocritic // it sees the code that cgo generates
	if q.srq == nil {
		return failed("ibv_create_srq", errno)
	}
	return os.NewSyscallError("fcntl", syscall.SetNonblock(q.Descriptor(), true))
}

// Close comes after that of every queue pair.
func (q *Queues) Close() error {
	var errs [3]error
	if q.srq != nil {
		errs[0] = check("ibv_destroy_srq", C.ibv_destroy_srq(q.srq))
	}
	if q.cq != nil {
		errs[1] = check("ibv_destroy_cq", C.ibv_destroy_cq(q.cq))
	}
	if q.channel != nil {
		errs[2] = check("ibv_destroy_comp_channel", C.ibv_destroy_comp_channel(q.channel))
	}
	return errors.Join(errs[:]...)
}

// A Completion has the layout of struct completion. Length and Immediate are those of a receive.
type Completion struct {
	ID                    uint64 // of the Work, if it is not a receive
	status, vendor        uint32
	QP, Length, Immediate uint32
}

var _ [C.sizeof_struct_completion]byte = [unsafe.Sizeof(Completion{})]byte{}

// Buffer returns the number of the buffer, if c completes a receive.
func (c *Completion) Buffer() (number uint32, received bool) { return uint32(c.ID), c.ID>>63 != 0 }

// OK reports whether the work succeeded.
func (c *Completion) OK() bool { return c.status == C.IBV_WC_SUCCESS }

// Err says why the work failed.
func (c *Completion) Err() error {
	return fmt.Errorf("%s (vendor code %#x)", C.GoString(C.ibv_wc_status_str(c.status)), c.vendor)
}

// Poll posts the receive buffers with the given numbers, and then takes as many completions as fit.
func (q *Queues) Poll(refill []uint32, out []Completion) (int, error) {
	if len(refill) > PollBatch {
		panic("ibverbs: too many buffers for one Poll")
	}
	count := C.poll_queues(q.cq, q.srq, q.buffers, (*C.uint32_t)(unsafe.SliceData(refill)), C.int(len(refill)),
		(*C.struct_completion)(unsafe.Pointer(unsafe.SliceData(out))), C.int(min(len(out), PollBatch)))
	if count < 0 {
		return 0, check("ibv_post_srq_recv or ibv_poll_cq", count)
	}
	return int(count), nil
}

// Descriptor is readable while there is a notification.
func (q *Queues) Descriptor() int { return int(q.channel.fd) }

// Notify asks for one notification, at the next completion.
func (q *Queues) Notify() error { return check("ibv_req_notify_cq", C.ibv_req_notify_cq(q.cq, 0)) }

// TakeNotification is for when the descriptor is readable.
func (q *Queues) TakeNotification() error {
	return check("ibv_get_cq_event", C.take_notification(q.channel))
}
