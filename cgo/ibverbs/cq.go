//go:build verbs && linux

package ibverbs

/*
#cgo nocallback ibv_req_notify_cq
#include <endian.h>
#include <errno.h>
#include <infiniband/verbs.h>
#include "call.h"

enum { POLL_BATCH = 32 };

struct completion { uint64_t id; uint32_t status, vendor, qp, length, immediate; };

int volley_poll_cq(struct data_call *call) {
	struct completion *out = call->items;
	struct ibv_wc found[POLL_BATCH];
	int count, tries = call->count;
	do
		count = ibv_poll_cq(call->queue, POLL_BATCH, found);
	while (!count && --tries > 0);
	for (int i = 0; i < count; i++) {
		struct ibv_wc *w = &found[i];
		out[i] = (struct completion){w->wr_id, w->status, w->vendor_err, w->qp_num, w->byte_len, be32toh(w->imm_data)};
	}
	return count;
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

// PollBatch is the most that one Poll returns.
const PollBatch = C.POLL_BATCH

// A CQ is a completion queue, with its channel.
type CQ struct {
	channel *C.struct_ibv_comp_channel
	raw     *C.struct_ibv_cq
}

// NewCQ returns a queue with room for so many completions.
func (c *Context) NewCQ(completions int) (*CQ, error) {
	q := new(CQ)
	if err := q.create(c, completions); err != nil {
		_ = q.Close() // err is the cause
		return nil, err
	}
	return q, nil
}

func (q *CQ) create(c *Context, completions int) (errno error) {
	q.channel, errno = C.ibv_create_comp_channel(c.raw)
	if q.channel == nil {
		return failed("ibv_create_comp_channel", errno)
	}
	q.raw, errno = C.ibv_create_cq(c.raw, C.int(completions), nil, q.channel, 0)
	if q.raw == nil {
		return failed("ibv_create_cq", errno)
	}
	return os.NewSyscallError("fcntl", syscall.SetNonblock(q.Descriptor(), true))
}

// Close comes after that of every queue pair.
func (q *CQ) Close() error {
	var errs [2]error
	if q.raw != nil {
		errs[0] = check("ibv_destroy_cq", C.ibv_destroy_cq(q.raw))
	}
	if q.channel != nil {
		errs[1] = check("ibv_destroy_comp_channel", C.ibv_destroy_comp_channel(q.channel))
	}
	return errors.Join(errs[:]...)
}

// A Completion has the layout of struct completion. Length and Immediate are those of a receive. Immediate is undefined if the
// peer sent none, so it is to be trusted no more than any value that the peer could have sent.
type Completion struct {
	ID                    uint64 // of the Work, if it is not a receive
	status, vendor        uint32
	QP, Length, Immediate uint32
}

var _ [C.sizeof_struct_completion]byte = [unsafe.Sizeof(Completion{})]byte{}

// Buffer returns the number of the buffer, if c completes a receive.
func (c *Completion) Buffer() (number int32, received bool) { return int32(c.ID), c.ID>>63 != 0 }

// OK reports whether the work succeeded.
func (c *Completion) OK() bool { return c.status == C.IBV_WC_SUCCESS }

// Unanswered reports whether the work failed because the peer's adapter never acknowledged it.
func (c *Completion) Unanswered() bool { return c.status == C.IBV_WC_RETRY_EXC_ERR }

// Err says why the work failed.
func (c *Completion) Err() error {
	return fmt.Errorf("%s (vendor code %#x)", C.GoString(C.ibv_wc_status_str(c.status)), c.vendor)
}

var (
	pollCQ  = C.volley_poll_cq
	errPoll = os.NewSyscallError("ibv_poll_cq", syscall.EIO)
)

// Poll takes as many completions as there are, and as fit. While there are none, it looks up to tries times.
func (q *CQ) Poll(out *[PollBatch]Completion, tries int) (int, error) {
	call := dataCall{unsafe.Pointer(q.raw), unsafe.Pointer(out), tries}
	count := call.run(pollCQ)
	if count < 0 {
		return 0, errPoll
	}
	return count, nil
}

// Descriptor is readable while there is a notification.
func (q *CQ) Descriptor() int { return int(q.channel.fd) }

// Notify asks for one notification, at the next completion.
func (q *CQ) Notify() error { return check("ibv_req_notify_cq", C.ibv_req_notify_cq(q.raw, 0)) }

// TakeNotification is for when the descriptor is readable.
func (q *CQ) TakeNotification() error {
	return check("ibv_get_cq_event", C.take_notification(q.channel))
}
