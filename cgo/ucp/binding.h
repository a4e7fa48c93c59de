#include <stdbool.h>
#include <ucp/api/ucp.h>

#define FUNCTIONS(F) \
	F(ucp_am_send_nbx) F(ucp_cleanup) F(ucp_config_modify) F(ucp_config_read) F(ucp_config_release) \
	F(ucp_context_print_info) F(ucp_dt_create_generic) F(ucp_dt_destroy) F(ucp_ep_close_nbx) F(ucp_ep_create) \
	F(ucp_ep_flush_nbx) F(ucp_ep_print_info) F(ucp_get_version_string) F(ucp_init_version) F(ucp_mem_map) F(ucp_mem_unmap) \
	F(ucp_request_cancel) F(ucp_request_free) F(ucp_tag_msg_recv_nbx) F(ucp_tag_probe_nb) F(ucp_tag_recv_nbx) F(ucp_tag_send_nbx) \
	F(ucp_worker_arm) F(ucp_worker_create) F(ucp_worker_destroy) F(ucp_worker_get_address) F(ucp_worker_get_efd) \
	F(ucp_worker_progress) F(ucp_worker_release_address) F(ucp_worker_set_am_recv_handler) F(ucs_status_string)

// The loaded library's functions, under their own names.
#define POINTER(name) __typeof__(name) *name;
extern struct functions { FUNCTIONS(POINTER) } volley_ucx;

enum { MAX_INJECT = 256, WITH_CALLBACK = UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_USER_DATA };

// An op is one send or receive. It is in at most one of its worker's queues.
typedef struct op {
	struct op *next;
	struct worker *worker;
	void *request; // UCX's, while the operation is pending
	uintptr_t revoker; // the endpoint whose closing takes the buffer back, or 0; see revocable.c
	struct loan *loan; // of such a buffer, while the operation is pending
	ucp_mem_h memh; // of the registered memory that holds the buffer, or NULL
	uintptr_t buffer;
	size_t length; // of the buffer, and then of the message
	ucp_tag_t tag, mask;
	ucs_status_t status;
	int32_t index;
	bool cancelled;
	bool cancelling; // volley_ucx_cancel is running
} op;

typedef struct { op *first, *last; } op_queue;

// A hello is the active message of the handshake that endpoint.go describes.
typedef struct {
	uint64_t from; // the sender's id
	uint64_t is_answer;
} hello;

typedef struct received_hello {
	struct received_hello *next;
	hello message;
} received_hello;

typedef struct worker {
	ucp_context_h context;
	ucp_worker_h handle;
	ucp_datatype_t revocable;
	op_queue unposted, completed;
	hello hello, answer; // what this worker sends
	ucp_dt_iov_t answer_vector;
	received_hello *hellos; // Go takes and frees them
	bool unblocked; // a handshake may go on, or an endpoint that refused a send may now take it
} worker;

// An endpoint is freed once it has been closed and holds nothing.
typedef struct {
	ucp_ep_h handle;
	worker *worker;
	ucs_status_t failure;
	bool holding; // UCX has queued a step of the handshake, or a send from held
	char held[MAX_INJECT];
} endpoint;

// worker.c
ucs_status_t volley_ucx_open(worker *w, const ucp_config_t *config, size_t peers);
ucs_status_t volley_ucx_connect(worker *w, const char *address, endpoint *e);
void volley_ucx_hello(endpoint *e);
void volley_ucx_answer(endpoint *e);
void volley_ucx_disconnect(endpoint *e);
void volley_ucx_destroy_worker(worker *w);
void volley_ucx_cleanup(worker *w);

// revocable.c
extern const ucp_generic_dt_ops_t volley_ucx_revocable;
void volley_ucx_revoke(op *o);

// tag.c
void volley_ucx_complete(op *o, ucs_status_t status);
void volley_ucx_post_all(worker *w);
void volley_ucx_on_released(void *request, ucs_status_t status, void *e);
ucs_status_t volley_ucx_inject(endpoint *e, ucp_tag_t tag, const char *payload, size_t length);
ucs_status_t volley_ucx_send(endpoint *e, op *o);
bool volley_ucx_cancel(op *o);
void volley_ucx_poll(worker *w);
bool volley_ucx_arm(worker *w);
