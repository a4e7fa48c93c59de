//go:build ucx && linux

#include <stdlib.h>
#include <string.h>
#include "binding.h"

// FAST_CMPL has UCX copy a short message, instead of registering it.
enum { SENDING = WITH_CALLBACK | UCP_OP_ATTR_FLAG_FAST_CMPL };

void volley_ucx_complete(op *o, ucs_status_t status) {
	if (o->request)
		volley_ucx.ucp_request_free(o->request);
	o->request = NULL;
	o->status = status;
	if (o->cancelling && status == UCS_ERR_CANCELED)
		return;
	o->next = NULL;
	op_queue *completed = &o->worker->completed;
	if (completed->first)
		completed->last->next = o;
	else
		completed->first = o;
	completed->last = o;
}

// volley_ucx_on_released ends the request that an endpoint was holding.
void volley_ucx_on_released(void *request, ucs_status_t status, void *data) {
	endpoint *e = data;
	volley_ucx.ucp_request_free(request);
	e->holding = false;
	e->worker->unblocked = true;
	if (!e->handle)
		free(e);
	else if (status != UCS_OK)
		e->failure = status;
}

// A send that must complete at once always fails if the payload is too long for the transport's short protocol.
// It also fails while there is no room, and no event says when there is. So such a payload is sent from a copy.
ucs_status_t volley_ucx_inject(endpoint *e, ucp_tag_t tag, const char *payload, size_t length) {
	static const ucp_request_param_t at_once = {.op_attr_mask = UCP_OP_ATTR_FLAG_FORCE_IMM_CMPL};
	void *request = volley_ucx.ucp_tag_send_nbx(e->handle, payload, length, tag, &at_once);
	if (UCS_PTR_STATUS(request) != UCS_ERR_NO_RESOURCE)
		return UCS_PTR_STATUS(request);
	if (length)
		memcpy(e->held, payload, length);
	ucp_request_param_t params = {.op_attr_mask = SENDING, .cb.send = volley_ucx_on_released, .user_data = e};
	request = volley_ucx.ucp_tag_send_nbx(e->handle, e->held, length, tag, &params);
	e->holding = UCS_PTR_IS_PTR(request);
	return e->holding ? UCS_OK : UCS_PTR_STATUS(request);
}

// describe returns what UCX is to take for the op's buffer.
static void *describe(op *o, ucp_request_param_t *params) {
	if (o->memh) {
		params->op_attr_mask |= UCP_OP_ATTR_FIELD_MEMH;
		params->memh = o->memh;
	}
	if (!o->revoker)
		return (void *)o->buffer;
	params->op_attr_mask |= UCP_OP_ATTR_FIELD_DATATYPE;
	params->datatype = o->worker->revocable;
	return o;
}

static void on_sent(void *request, ucs_status_t status, void *o) { volley_ucx_complete(o, status); }

ucs_status_t volley_ucx_send(endpoint *e, op *o) {
	ucp_request_param_t params = {.op_attr_mask = SENDING, .cb.send = on_sent, .user_data = o};
	void *buffer = describe(o, &params);
	void *request = volley_ucx.ucp_tag_send_nbx(e->handle, buffer, o->length, o->tag, &params);
	if (UCS_PTR_IS_ERR(request))
		return UCS_PTR_STATUS(request);
	o->request = request;
	if (!request)
		volley_ucx_complete(o, UCS_OK);
	return UCS_OK;
}

static void on_received(void *request, ucs_status_t status, const ucp_tag_recv_info_t *info, void *data) {
	op *o = data;
	if (status == UCS_OK) {
		o->tag = info->sender_tag;
		o->length = info->length;
	}
	volley_ucx_complete(o, status);
}

// With NO_IMM_CMPL, a message that was waiting is described to the callback too. UCX 1.13 does not
// fill in recv_info.
static void post(op *o) {
	ucp_request_param_t params = {.op_attr_mask = WITH_CALLBACK | UCP_OP_ATTR_FLAG_NO_IMM_CMPL, .cb.recv = on_received, .user_data = o};
	o->status = UCS_INPROGRESS;
	void *buffer = describe(o, &params);
	void *request = volley_ucx.ucp_tag_recv_nbx(o->worker->handle, buffer, o->length, o->tag, o->mask, &params);
	if (UCS_PTR_IS_ERR(request))
		volley_ucx_complete(o, UCS_PTR_STATUS(request));
	else if (o->status == UCS_INPROGRESS)
		o->request = request;
	else
		volley_ucx.ucp_request_free(request);
}

void volley_ucx_post_all(worker *w) {
	while (w->unposted.first) {
		op *o = w->unposted.first;
		w->unposted.first = o->next;
		post(o);
	}
}

// UCX calls back at once, unless it has passed the receive to an adapter that matches.
bool volley_ucx_cancel(op *o) {
	volley_ucx_post_all(o->worker);
	o->cancelled = true;
	if (!o->request)
		return false;
	o->cancelling = true;
	volley_ucx.ucp_request_cancel(o->worker->handle, o->request);
	o->cancelling = false;
	return !o->request && o->status == UCS_ERR_CANCELED;
}

// A long message needs many calls of progress that complete nothing, so one poll makes several.
void volley_ucx_poll(worker *w) {
	volley_ucx_post_all(w);
	for (int steps = 0; steps < 16; steps++) {
		unsigned events = volley_ucx.ucp_worker_progress(w->handle);
		if (events == 0 || w->completed.first)
			break;
	}
}

static bool progress_finds_work(worker *w) {
	unsigned events = volley_ucx.ucp_worker_progress(w->handle);
	return events > 0 || w->completed.first || w->unblocked;
}

// UCX's manual asks for no progress after arming. But verbs raises no event for a completion that came just before.
bool volley_ucx_arm(worker *w) {
	volley_ucx_post_all(w);
	if (progress_finds_work(w))
		return false;
	ucs_status_t status = volley_ucx.ucp_worker_arm(w->handle);
	return status == UCS_OK && !progress_finds_work(w);
}
