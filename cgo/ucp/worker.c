//go:build ucx && linux

#include <stdlib.h>
#include "binding.h"

struct functions volley_ucx;

ucs_status_t volley_ucx_open(worker *w, const ucp_config_t *config, size_t peers) {
	ucp_params_t context = {
		.field_mask = UCP_PARAM_FIELD_FEATURES | UCP_PARAM_FIELD_ESTIMATED_NUM_EPS,
		.features = UCP_FEATURE_TAG | UCP_FEATURE_WAKEUP,
		.estimated_num_eps = peers,
	};
	ucs_status_t status = volley_ucx.ucp_init_version(UCP_API_MAJOR, UCP_API_MINOR, &context, config, &w->context);
	if (status != UCS_OK)
		return status;
	ucp_worker_params_t params = {.field_mask = UCP_WORKER_PARAM_FIELD_THREAD_MODE, .thread_mode = UCS_THREAD_MODE_SERIALIZED};
	status = volley_ucx.ucp_worker_create(w->context, &params, &w->handle);
	if (status != UCS_OK)
		volley_ucx.ucp_cleanup(w->context);
	return status;
}

static void on_failure(void *data, ucp_ep_h handle, ucs_status_t status) {
	endpoint *e = data;
	e->failure = status;
	e->worker->unblocked = true;
}

static void on_connected(void *request, ucs_status_t status, void *data) {
	endpoint *e = data;
	volley_ucx.ucp_request_free(request);
	e->connecting = false;
	e->worker->unblocked = true;
	if (status != UCS_OK)
		e->failure = status;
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
	// A flush ends when the two sides have been introduced.
	ucp_request_param_t flush = {.op_attr_mask = CALLING_BACK, .cb.send = on_connected, .user_data = e};
	void *request = volley_ucx.ucp_ep_flush_nbx(e->handle, &flush);
	e->connecting = UCS_PTR_IS_PTR(request);
	if (UCS_PTR_IS_ERR(request))
		e->failure = UCS_PTR_STATUS(request);
	return UCS_OK;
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
	ucp_tag_message_h message;
	while ((message = volley_ucx.ucp_tag_probe_nb(w->handle, 0, 0, true, &info))) {
		void *request = volley_ucx.ucp_tag_msg_recv_nbx(w->handle, NULL, 0, message, &params);
		if (UCS_PTR_IS_PTR(request))
			volley_ucx.ucp_request_free(request);
	}
}

void volley_ucx_close(worker *w) {
	discard_unmatched(w);
	volley_ucx.ucp_worker_destroy(w->handle);
	volley_ucx.ucp_cleanup(w->context);
}
