//go:build ucx && linux

#include <stdlib.h>
#include <string.h>
#include "binding.h"

struct functions volley_ucx;

enum { HELLO_ID = 0 };

static ucs_status_t on_hello(void *data, const void *header, size_t header_length, void *payload, size_t length, const ucp_am_recv_param_t *params) {
	worker *w = data;
	received_hello *h = length == sizeof(hello) ? malloc(sizeof *h) : NULL;
	if (h) {
		memcpy(&h->message, payload, length);
		h->next = w->hellos;
		w->hellos = h;
		w->unblocked = true;
	}
	return UCS_OK;
}

ucs_status_t volley_ucx_open(worker *w, const ucp_config_t *config, size_t peers) {
	ucp_params_t context = {
		.field_mask = UCP_PARAM_FIELD_FEATURES | UCP_PARAM_FIELD_ESTIMATED_NUM_EPS,
		.features = UCP_FEATURE_TAG | UCP_FEATURE_AM | UCP_FEATURE_WAKEUP,
		.estimated_num_eps = peers,
	};
	ucs_status_t status = volley_ucx.ucp_init_version(UCP_API_MAJOR, UCP_API_MINOR, &context, config, &w->context);
	if (status != UCS_OK)
		return status;
	ucp_worker_params_t params = {.field_mask = UCP_WORKER_PARAM_FIELD_THREAD_MODE, .thread_mode = UCS_THREAD_MODE_SERIALIZED};
	status = volley_ucx.ucp_worker_create(w->context, &params, &w->handle);
	if (status != UCS_OK) {
		volley_ucx.ucp_cleanup(w->context);
		return status;
	}
	ucp_am_handler_param_t handler = {
		.field_mask = UCP_AM_HANDLER_PARAM_FIELD_ID | UCP_AM_HANDLER_PARAM_FIELD_CB | UCP_AM_HANDLER_PARAM_FIELD_ARG,
		.id = HELLO_ID,
		.cb = on_hello,
		.arg = w,
	};
	status = volley_ucx.ucp_worker_set_am_recv_handler(w->handle, &handler);
	if (status == UCS_OK)
		status = volley_ucx.ucp_dt_create_generic(&volley_ucx_revocable, NULL, &w->revocable);
	if (status != UCS_OK) {
		volley_ucx_destroy_worker(w);
		volley_ucx_cleanup(w);
	}
	return status;
}

static void on_failure(void *data, ucp_ep_h handle, ucs_status_t status) {
	endpoint *e = data;
	e->failure = status;
	e->worker->unblocked = true;
}

// hold takes the result of a step of the handshake.
static void hold(endpoint *e, void *request) {
	e->holding = UCS_PTR_IS_PTR(request);
	if (UCS_PTR_IS_ERR(request))
		e->failure = UCS_PTR_STATUS(request);
}

// In any mode but PEER, a peer's death may abort this process, and a close cannot be forced.
ucs_status_t volley_ucx_connect(worker *w, const char *address, endpoint *e) {
	ucp_ep_params_t params = {
		.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS | UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE | UCP_EP_PARAM_FIELD_ERR_HANDLER,
		.address = (const ucp_address_t *)address,
		.err_mode = UCP_ERR_HANDLING_MODE_PEER,
		.err_handler = {on_failure, e},
	};
	*e = (endpoint){.worker = w};
	ucs_status_t status = volley_ucx.ucp_ep_create(w->handle, &params, &e->handle);
	if (status != UCS_OK)
		return status;
	ucp_request_param_t flush = {.op_attr_mask = WITH_CALLBACK, .cb.send = volley_ucx_on_released, .user_data = e};
	hold(e, volley_ucx.ucp_ep_flush_nbx(e->handle, &flush));
	return UCS_OK;
}

// UCX 1.13 starts its wire-up for any active message that cannot leave at once. After the flush this one can.
void volley_ucx_hello(endpoint *e) {
	ucp_request_param_t params = {.op_attr_mask = WITH_CALLBACK, .cb.send = volley_ucx_on_released, .user_data = e};
	hold(e, volley_ucx.ucp_am_send_nbx(e->handle, HELLO_ID, NULL, 0, &e->worker->hello, sizeof(hello), &params));
}

// The flag REPLY makes UCX finish its wire-up first. The datatype IOV makes it copy the answer, which it would
// otherwise send in more parts than UCX_TCP_MAX_IOV allows.
void volley_ucx_answer(endpoint *e) {
	worker *w = e->worker;
	w->answer_vector = (ucp_dt_iov_t){&w->answer, sizeof(hello)};
	ucp_request_param_t params = {
		.op_attr_mask = WITH_CALLBACK | UCP_OP_ATTR_FIELD_FLAGS | UCP_OP_ATTR_FIELD_DATATYPE,
		.flags = UCP_AM_SEND_FLAG_EAGER | UCP_AM_SEND_FLAG_REPLY,
		.datatype = ucp_dt_make_iov(),
		.cb.send = volley_ucx_on_released,
		.user_data = e,
	};
	hold(e, volley_ucx.ucp_am_send_nbx(e->handle, HELLO_ID, NULL, 0, &w->answer_vector, 1, &params));
}

void volley_ucx_disconnect(endpoint *e) {
	ucp_request_param_t params = {.op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS, .flags = UCP_EP_CLOSE_FLAG_FORCE};
	void *request = volley_ucx.ucp_ep_close_nbx(e->handle, &params);
	if (UCS_PTR_IS_PTR(request))
		volley_ucx.ucp_request_free(request);
	e->handle = NULL;
	if (!e->holding)
		free(e);
}

// discard_unmatched spares the user a warning from UCX for each message that it still keeps.
static void discard_unmatched(worker *w) {
	ucp_request_param_t params = {0};
	ucp_tag_recv_info_t info;
	for (;;) {
		ucp_tag_message_h message = volley_ucx.ucp_tag_probe_nb(w->handle, 0, 0, true, &info);
		if (!message)
			return;
		void *request = volley_ucx.ucp_tag_msg_recv_nbx(w->handle, NULL, 0, message, &params);
		if (UCS_PTR_IS_PTR(request))
			volley_ucx.ucp_request_free(request);
	}
}

void volley_ucx_destroy_worker(worker *w) {
	discard_unmatched(w);
	volley_ucx.ucp_worker_destroy(w->handle);
	if (w->revocable)
		volley_ucx.ucp_dt_destroy(w->revocable);
}

void volley_ucx_cleanup(worker *w) { volley_ucx.ucp_cleanup(w->context); }
