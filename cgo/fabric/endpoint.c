//go:build ofi && linux

#include <stdlib.h>
#include <string.h>

#include "binding.h"

struct volley_fi_library volley_fi;

// From 1.18, efa uses RDMA on every adapter that has it. Later versions lengthen structures that this file allocates, and
// the headers may be older than the library. A library refuses a version above its own.
static uint32_t api_version(void) {
	uint32_t wanted = FI_VERSION(1, 18), own = volley_fi.version();
	return own < wanted ? own : wanted;
}

int volley_fi_find(const char *provider, struct fi_info **list) {
	struct fi_info *hints = volley_fi.dupinfo(NULL);
	if (!hints)
		return -FI_ENOMEM;
	hints->caps = FI_TAGGED;
	hints->mode = FI_CONTEXT | FI_CONTEXT2;
	hints->ep_attr->type = FI_EP_RDM;
	hints->tx_attr->msg_order = hints->rx_attr->msg_order = FI_ORDER_SAS;
	hints->domain_attr->threading = FI_THREAD_DOMAIN;
	hints->domain_attr->resource_mgmt = FI_RM_ENABLED;
	hints->domain_attr->mr_mode = FI_MR_LOCAL | FI_MR_ENDPOINT | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY;
	hints->fabric_attr->prov_name = strdup(provider);
	int status = volley_fi.getinfo(api_version(), NULL, NULL, 0, hints, list);
	volley_fi.freeinfo(hints);
	return status;
}

void volley_fi_free(struct fi_info *list) { volley_fi.freeinfo(list); }

const char *volley_fi_error(int code) { return volley_fi.strerror(code); }

static int register_memory(volley_fi_endpoint *e, uintptr_t buf, size_t length, uint64_t key, struct fid_mr **region) {
	int status = fi_mr_reg(e->domain, (void *)buf, length, FI_SEND | FI_RECV, 0, key, 0, region, NULL);
	if (status == 0 && e->info->domain_attr->mr_mode & FI_MR_ENDPOINT) {
		status = fi_mr_bind(*region, &e->endpoint->fid, 0);
		if (status == 0)
			status = fi_mr_enable(*region);
		if (status != 0)
			fi_close(&(*region)->fid);
	}
	if (status != 0)
		*region = NULL;
	return status;
}

static int open_queue(volley_fi_endpoint *e) {
	struct fi_cq_attr attr = {.size = e->op_count, .format = FI_CQ_FORMAT_TAGGED, .wait_obj = FI_WAIT_FD};
	if (e->waitable && fi_cq_open(e->domain, &attr, &e->queue, NULL) == 0) {
		if (fi_control(&e->queue->fid, FI_GETWAIT, &e->descriptor) == 0)
			return 0;
		fi_close(&e->queue->fid);
	}
	e->queue = NULL;
	e->descriptor = -1;
	attr.wait_obj = FI_WAIT_NONE;
	return fi_cq_open(e->domain, &attr, &e->queue, NULL);
}

#define STEP(name, call)     \
	do {                     \
		int status = (call); \
		*step = name;        \
		if (status != 0)     \
			return status;   \
	} while (0)

// The caller has set the arena and op_count, and closes e whatever the result.
int volley_fi_open(volley_fi_endpoint *e, struct fi_info *info, char *name, int peers, const char **step) {
	e->info = volley_fi.dupinfo(info);
	e->ops = calloc(e->op_count, sizeof *e->ops);
	STEP("calloc", e->info && e->ops ? 0 : -FI_ENOMEM);
	struct fi_av_attr table = {.type = info->domain_attr->av_type, .count = peers};
	STEP("fi_fabric", volley_fi.fabric(e->info->fabric_attr, &e->fabric, NULL));
	STEP("fi_domain", fi_domain(e->fabric, e->info, &e->domain, NULL));
	STEP("fi_av_open", fi_av_open(e->domain, &table, &e->peers, NULL));
	STEP("fi_cq_open", open_queue(e));
	STEP("fi_endpoint", fi_endpoint(e->domain, e->info, &e->endpoint, NULL));
	if (*name)
		STEP("fi_setname", fi_setname(&e->endpoint->fid, name, strlen(name) + 1));
	STEP("fi_ep_bind", fi_ep_bind(e->endpoint, &e->peers->fid, 0));
	STEP("fi_ep_bind", fi_ep_bind(e->endpoint, &e->queue->fid, FI_TRANSMIT | FI_RECV));
	STEP("fi_enable", fi_enable(e->endpoint));
	if (info->domain_attr->mr_mode & FI_MR_LOCAL)
		STEP("fi_mr_reg", register_memory(e, e->arena, e->arena_size, e->op_count, &e->arena_region));
	return 0;
}

#define CLOSE(object)                 \
	do {                              \
		if (object)                   \
			fi_close(&(object)->fid); \
		(object) = NULL;              \
	} while (0)

static void close_regions(volley_fi_endpoint *e) {
	for (int op = 0; e->arena_region && op < e->op_count; op++)
		CLOSE(e->ops[op].region);
	CLOSE(e->arena_region);
}

// Only the endpoint's own status counts. RxM keeps the regions of transfers that were cut short, and so its domain.
int volley_fi_close(volley_fi_endpoint *e) {
	// A region that is bound to the endpoint has to go before it. Any other may still be in use until then.
	if (e->info && e->info->domain_attr->mr_mode & FI_MR_ENDPOINT)
		close_regions(e);
	int status = e->endpoint ? fi_close(&e->endpoint->fid) : 0;
	close_regions(e);
	CLOSE(e->queue);
	CLOSE(e->peers);
	CLOSE(e->domain);
	CLOSE(e->fabric);
	volley_fi.freeinfo(e->info);
	free(e->ops);
	free(e);
	return status;
}

int volley_fi_address(volley_fi_endpoint *e, void *address, size_t *length) {
	return fi_getname(&e->endpoint->fid, address, length);
}

int volley_fi_insert(volley_fi_endpoint *e, void *address, fi_addr_t *peer) {
	int inserted = fi_av_insert(e->peers, address, 1, peer, 0, NULL);
	return inserted == 1 ? 0 : inserted < 0 ? inserted : -FI_EADDRNOTAVAIL;
}

// describe finds the descriptor of a buffer, where the provider needs one.
static int describe(volley_fi_endpoint *e, int op, uintptr_t buf, size_t length, void **descriptor) {
	struct fid_mr *region = e->arena_region;
	if (region && buf - e->arena >= e->arena_size) {
		int status = register_memory(e, buf, length, op, &e->ops[op].region);
		if (status != 0)
			return status;
		region = e->ops[op].region;
	}
	*descriptor = region ? fi_mr_desc(region) : NULL;
	return 0;
}

static int end(volley_fi_op *op, int status) {
	CLOSE(op->region);
	return status;
}

int volley_fi_inject(volley_fi_endpoint *e, fi_addr_t to, uint64_t tag, char *buf, size_t length) {
	if (e->tag_as_data)
		return fi_tinjectdata(e->endpoint, buf, length, tag, to, 0);
	return fi_tinject(e->endpoint, buf, length, to, tag);
}

int volley_fi_send(volley_fi_endpoint *e, int op, fi_addr_t to, uint64_t tag, uintptr_t buf, size_t length) {
	void *descriptor;
	int status = describe(e, op, buf, length, &descriptor);
	if (status == 0)
		status = fi_tsend(e->endpoint, (void *)buf, length, descriptor, to, tag, &e->ops[op]);
	return status ? end(&e->ops[op], status) : 0;
}

int volley_fi_recv(volley_fi_endpoint *e, int op, uint64_t tag, uint64_t ignore, uintptr_t buf, size_t length) {
	void *descriptor;
	int status = describe(e, op, buf, length, &descriptor);
	if (e->tag_as_data && ignore)
		tag = ignore = 0;
	if (status == 0)
		status = fi_trecv(e->endpoint, (void *)buf, length, descriptor, FI_ADDR_UNSPEC, tag, ignore, &e->ops[op]);
	return status ? end(&e->ops[op], status) : 0;
}

static void keep(volley_fi_endpoint *e, volley_fi_op *op, int error, uint64_t tag, uint64_t length) {
	if (op >= e->ops && op < e->ops + e->op_count) { // an inject that fails has no context of ours
		e->completions[e->ready++] = (volley_fi_completion){op - e->ops, abs(error), tag, length};
		end(op, 0);
	}
}

static void read_queue(volley_fi_endpoint *e) {
	struct fi_cq_tagged_entry entries[VOLLEY_FI_BATCH];
	if (e->ready == VOLLEY_FI_BATCH)
		return;
	ssize_t count = fi_cq_read(e->queue, entries, VOLLEY_FI_BATCH - e->ready);
	for (struct fi_cq_tagged_entry *entry = entries; entry - entries < count; entry++)
		keep(e, entry->op_context, 0, e->tag_as_data && entry->flags & FI_REMOTE_CQ_DATA ? entry->data : entry->tag, entry->len);
	if (count == -FI_EAVAIL) {
		struct fi_cq_err_entry failure = {0};
		if (fi_cq_readerr(e->queue, &failure, 0) == 1)
			keep(e, failure.op_context, failure.err ? failure.err : FI_EOTHER, 0, 0);
	}
}

// volley_fi_cancel returns 1 if it has taken the operation's FI_ECANCELED off the queue.
int volley_fi_cancel(volley_fi_endpoint *e, int op) {
	fi_cancel(&e->endpoint->fid, &e->ops[op]);
	int before = e->ready;
	read_queue(e);
	if (e->ready == before + 1 && e->completions[before].op == op && e->completions[before].error == FI_ECANCELED) {
		e->ready--;
		return 1;
	}
	return 0;
}

// The caller takes the completions, and clears ready. It returns nothing, since cgo makes two more calls for a result.
void volley_fi_poll(volley_fi_endpoint *e) { read_queue(e); }

int volley_fi_trywait(volley_fi_endpoint *e) {
	struct fid *queue = &e->queue->fid;
	if (e->ready > 0)
		return -FI_EAGAIN;
	return e->descriptor < 0 ? 0 : fi_trywait(e->fabric, &queue, 1);
}
