//go:build ucx && linux

// Over shared memory, a forced close ends no rendezvous while the peer's queue is full, and a dead peer's stays full.
// UCX copies such messages anyway. So it does that through a generic datatype, from which the buffer can be taken away.

#include <stdlib.h>
#include <string.h>
#include "binding.h"

struct loan {
	char *buffer; // NULL once it has been revoked
	size_t length;
};

// What UCX takes for a buffer is the op.
static void *start_unpack(void *context, void *buffer, size_t count) {
	op *o = buffer;
	o->loan = malloc(sizeof *o->loan);
	if (!o->loan)
		abort(); // UCX takes no error here
	*o->loan = (struct loan){(char *)o->buffer, o->length};
	return o->loan;
}

static void *start_pack(void *context, const void *buffer, size_t count) { return start_unpack(context, (void *)buffer, count); }

static size_t packed_size(void *state) { return ((struct loan *)state)->length; }

static size_t pack(void *state, size_t offset, void *to, size_t room) {
	struct loan *loan = state;
	size_t length = loan->length - offset < room ? loan->length - offset : room;
	if (loan->buffer)
		memcpy(to, loan->buffer + offset, length);
	else
		memset(to, 0, length);
	return length;
}

static ucs_status_t unpack(void *state, size_t offset, const void *from, size_t length) {
	struct loan *loan = state;
	if (offset > loan->length || length > loan->length - offset)
		return UCS_ERR_MESSAGE_TRUNCATED;
	if (loan->buffer)
		memcpy(loan->buffer + offset, from, length);
	return UCS_OK;
}

const ucp_generic_dt_ops_t volley_ucx_revocable = {
	.start_pack = start_pack, .start_unpack = start_unpack, .packed_size = packed_size, .pack = pack, .unpack = unpack, .finish = free,
};

// volley_ucx_revoke ends a revocable operation, unless it has completed. UCX keeps the request, and reports no more of it.
void volley_ucx_revoke(op *o) {
	volley_ucx_post_all(o->worker);
	if (o->request)
		volley_ucx.ucp_request_cancel(o->worker->handle, o->request); // for a receive that has not matched
	if (o->request) {
		o->loan->buffer = NULL;
		volley_ucx_complete(o, UCS_ERR_CANCELED);
	}
}
