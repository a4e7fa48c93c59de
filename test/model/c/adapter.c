// A timing model of a 200 Gbit/s RC adapter, as an LD_PRELOAD over libibverbs. It runs the verbs transport at native speed, and
// shows what the software adds. It proves nothing of real hardware.
//
// It moves SENDs, but only the first 128 bytes of those over 2 KiB, since an adapter's DMA costs no CPU. It moves no bytes of reads
// and writes. So data cannot be checked. It has no RNR, loss or PCIe effects. Ranks meet in the file MODEL_FILE.
//
//	MODEL_LAT    nanoseconds one way (700)
//	MODEL_BW     GB/s (24)
//	MODEL_REG    nanoseconds for a registration (16000), and MODEL_REGB for each of its bytes (0.06), as UCX estimates
//	MODEL_DEREG  nanoseconds to undo one (0)
//	MODEL_DEVS   adapters (1)
//	MODEL_DEAD   the number of one whose port is active, but leads nowhere
//	MODEL_PKEYS  the table of partitions (0xffff)
//	MODEL_CLAMP  the inline data that a queue pair gets, however much it asks for (1024)
//	MODEL_SRQ    the size of a shared receive queue; 0 for none (32767)
//	MODEL_COUNT  if set, each device reports what was done with it
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <infiniband/verbs.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/timerfd.h>
#include <time.h>
#include <unistd.h>
#include <x86intrin.h>

#undef ibv_query_port
#undef ibv_reg_mr

enum { SLOTS = 1024, ENDS = 32, PENDING = 4096, RECEIVES = 65536, QPS = 256, DEVICES = 8, MOVED = 2048, HEAD = 128, READS = 16 };

// Each open device has a ring in the shared file, into which all its peers send.
struct slot {
	_Atomic uint32_t sequence;
	uint32_t qp, immediate, length;
	uint64_t due;
	char data[MOVED + 40];
};

struct end {
	_Alignas(128) _Atomic uint32_t head;
	_Alignas(128) int dead;
	_Alignas(128) struct slot slots[SLOTS];
};

static struct fabric {
	_Atomic int ends;
	struct end end[ENDS];
} *fabric;

struct receive_queue {
	uint32_t head, tail;
	struct { uint64_t id, address; } posted[RECEIVES];
};

struct qp {
	struct ibv_qp public;
	struct receive_queue *receives;
	int peer;
	uint32_t peer_qp, inline_size, most_reads, reads;
	uint64_t patience, read_done[256], blocked, last_done;
};

struct device {
	int id;
	uint32_t tail, pending_head, pending_tail;
	uint64_t out_free, in_free;
	struct qp *qps[QPS];
	struct { uint64_t id, due; uint32_t qp, status; } pending[PENDING];
	struct receive_queue shared;
	long made, polls, posts, requests, signaled, unanswered, regions, relaxed, relaxed_windows, partition, most_reads;
	struct ibv_context public;
};

#define DEVICE(context) ((struct device *)((char *)(context) - offsetof(struct device, public)))
#define NEW(type, owner) ({ struct type *made = calloc(1, sizeof *made); made->context = owner; made; })

// Times are in ticks of the time-stamp counter.
static double per_ns, per_byte, per_registered_byte;
static uint64_t latency, registration, deregistration;

static double setting(const char *name, double otherwise) { return getenv(name) ? atof(getenv(name)) : otherwise; }
static uint64_t later(uint64_t a, uint64_t b) { return a > b ? a : b; }

static void spin(uint64_t ticks) {
	for (uint64_t end = __rdtsc() + ticks; __rdtsc() < end;)
		;
}

// read_clocks reads both at one moment, and tries again if it was interrupted.
static double read_clocks(uint64_t *ticks) {
	struct timespec t;
	do {
		*ticks = __rdtsc();
		clock_gettime(CLOCK_MONOTONIC_RAW, &t);
	} while (__rdtsc() - *ticks > 20000);
	return t.tv_sec * 1e9 + t.tv_nsec;
}

static void calibrate(void) {
	uint64_t first, last;
	double start = read_clocks(&first);
	usleep(5000);
	double end = read_clocks(&last);
	per_ns = (last - first) / (end - start);
	latency = setting("MODEL_LAT", 700) * per_ns;
	per_byte = per_ns / setting("MODEL_BW", 24);
	registration = setting("MODEL_REG", 16000) * per_ns;
	per_registered_byte = setting("MODEL_REGB", 0.06) * per_ns;
	deregistration = setting("MODEL_DEREG", 0) * per_ns;
}

static void deliver(struct qp *qp, struct ibv_send_wr *w, uint32_t length, uint64_t due) {
	struct end *end = &fabric->end[qp->peer];
	uint32_t n = atomic_fetch_add(&end->head, 1);
	struct slot *s = &end->slots[n % SLOTS];
	s->qp = qp->peer_qp, s->immediate = w->imm_data, s->length = length, s->due = due;
	if (length)
		memcpy(s->data, (void *)w->sg_list->addr, length > MOVED ? HEAD : length);
	atomic_store_explicit(&s->sequence, n + 1, memory_order_release);
}

static int post_send(struct ibv_qp *public, struct ibv_send_wr *w, struct ibv_send_wr **bad) {
	struct qp *qp = (struct qp *)public;
	struct device *d = DEVICE(public->context);
	uint64_t now = __rdtsc();
	for (d->posts++; w; w = w->next, d->requests++) {
		uint32_t length = w->num_sge ? w->sg_list->length : 0, status = IBV_WC_SUCCESS;
		uint64_t done, start = later(now, qp->blocked);
		int is_inline = w->send_flags & IBV_SEND_INLINE;
		if (is_inline && length > qp->inline_size)
			return *bad = w, EINVAL;
		if (qp->patience) {
			done = now + qp->patience, status = IBV_WC_RETRY_EXC_ERR, d->unanswered++;
		} else if (w->opcode == IBV_WR_RDMA_READ || w->opcode == IBV_WR_ATOMIC_FETCH_AND_ADD || w->opcode == IBV_WR_ATOMIC_CMP_AND_SWP) {
			uint64_t *turn = &qp->read_done[qp->reads++ % qp->most_reads];
			qp->blocked = start = later(start, *turn);
			*turn = done = d->in_free = later(later(start, d->out_free) + 2 * latency, d->in_free) + length * per_byte;
		} else {
			if (!is_inline && length)
				start += latency / 2; // to fetch the payload
			d->out_free = later(start, d->out_free) + length * per_byte;
			done = d->out_free + 2 * latency;
			if (w->opcode == IBV_WR_SEND_WITH_IMM)
				deliver(qp, w, length, d->out_free + latency);
		}
		qp->last_done = done = later(done, qp->last_done);
		if (status || w->send_flags & IBV_SEND_SIGNALED) {
			typeof(&d->pending[0]) p = &d->pending[d->pending_head++ % PENDING];
			p->id = w->wr_id, p->due = done, p->qp = public->qp_num, p->status = status, d->signaled++;
		}
	}
	return 0;
}

static int is_due(uint64_t time, uint64_t *now) { return time <= (*now ? *now : (*now = __rdtsc())); }

static int poll_cq(struct ibv_cq *cq, int most, struct ibv_wc *wc) {
	struct device *d = DEVICE(cq->context);
	uint64_t now = 0;
	int n = 0;
	for (d->polls++; n < most && d->pending_tail != d->pending_head; d->pending_tail++) {
		typeof(&d->pending[0]) p = &d->pending[d->pending_tail % PENDING];
		if (!is_due(p->due, &now))
			break;
		wc[n++] = (struct ibv_wc){.wr_id = p->id, .qp_num = p->qp, .status = p->status};
	}
	for (; n < most; d->tail++) {
		struct slot *s = &fabric->end[d->id].slots[d->tail % SLOTS];
		if (atomic_load_explicit(&s->sequence, memory_order_acquire) != d->tail + 1 || !is_due(s->due, &now))
			break;
		struct qp *qp = d->qps[s->qp % QPS];
		struct receive_queue *q = qp ? qp->receives : &d->shared;
		if (!qp && s->qp) // it has been destroyed
			continue;
		if (q->tail == q->head)
			break;
		typeof(&q->posted[0]) r = &q->posted[q->tail++ % RECEIVES];
		memcpy((void *)r->address, s->data, s->length > MOVED ? HEAD : s->length);
		wc[n++] = (struct ibv_wc){.wr_id = r->id, .opcode = IBV_WC_RECV, .qp_num = s->qp, .byte_len = s->length,
		                          .imm_data = s->immediate, .wc_flags = IBV_WC_WITH_IMM};
	}
	return n;
}

static int post_to(struct receive_queue *q, struct ibv_recv_wr *w) {
	for (; w; w = w->next, q->head++)
		q->posted[q->head % RECEIVES].id = w->wr_id, q->posted[q->head % RECEIVES].address = w->sg_list->addr;
	return 0;
}

static int post_srq_recv(struct ibv_srq *srq, struct ibv_recv_wr *w, struct ibv_recv_wr **bad) { return post_to(&DEVICE(srq->context)->shared, w); }
static int post_recv(struct ibv_qp *qp, struct ibv_recv_wr *w, struct ibv_recv_wr **bad) { return post_to(((struct qp *)qp)->receives, w); }

// A timer stands in for the interrupt, so a rank that sleeps wakes late.
static int req_notify_cq(struct ibv_cq *cq, int solicited) {
	return timerfd_settime(cq->channel->fd, 0, &(struct itimerspec){.it_value.tv_nsec = 500000}, 0);
}

static struct ibv_device devices[DEVICES], *device_list[DEVICES + 1];

struct ibv_device **ibv_get_device_list(int *count) {
	int n = setting("MODEL_DEVS", 1);
	calibrate();
	for (int i = 0; i < n; i++)
		sprintf(devices[i].name, "model%d", i), device_list[i] = &devices[i];
	if (count)
		*count = n;
	return device_list;
}

void ibv_free_device_list(struct ibv_device **list) {}
const char *ibv_get_device_name(struct ibv_device *device) { return device->name; }

struct ibv_context *ibv_open_device(struct ibv_device *device) {
	if (!fabric) {
		int fd = open(getenv("MODEL_FILE"), O_RDWR | O_CREAT, 0600);
		if (ftruncate(fd, sizeof *fabric))
			abort();
		fabric = mmap(0, sizeof *fabric, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
		close(fd);
	}
	struct device *d = calloc(1, sizeof *d);
	d->id = atomic_fetch_add(&fabric->ends, 1);
	if (d->id >= ENDS)
		abort();
	fabric->end[d->id].dead = device - devices == setting("MODEL_DEAD", -1);
	d->public.device = device, d->public.async_fd = eventfd(0, EFD_CLOEXEC);
	d->public.ops = (struct ibv_context_ops){
		.post_send = post_send, .poll_cq = poll_cq, .post_srq_recv = post_srq_recv, .post_recv = post_recv, .req_notify_cq = req_notify_cq,
	};
	return &d->public;
}

int ibv_close_device(struct ibv_context *context) {
	struct device *d = DEVICE(context);
	if (getenv("MODEL_COUNT"))
		fprintf(stderr, "%s: polls %ld posts %ld requests %ld signaled %ld unanswered %ld regions %ld relaxed %ld relaxed_windows %ld partition %ld reads %ld\n",
			context->device->name, d->polls, d->posts, d->requests, d->signaled, d->unanswered, d->regions, d->relaxed, d->relaxed_windows,
			d->partition, d->most_reads);
	return close(context->async_fd);
}

int ibv_query_device(struct ibv_context *context, struct ibv_device_attr *attr) {
	*attr = (struct ibv_device_attr){
		.phys_port_cnt = 1, .max_mr_size = -1, .max_qp_wr = 32768, .max_cqe = 4194303, .max_srq_wr = setting("MODEL_SRQ", 32767),
		.max_qp_rd_atom = READS, .max_qp_init_rd_atom = READS, .atomic_cap = IBV_ATOMIC_HCA,
	};
	return 0;
}

int ibv_query_port(struct ibv_context *context, uint8_t port, struct _compat_ibv_port_attr *compat) {
	struct ibv_port_attr *a = (void *)compat;
	a->state = IBV_PORT_ACTIVE, a->link_layer = IBV_LINK_LAYER_INFINIBAND, a->lid = DEVICE(context)->id + 1;
	a->active_mtu = IBV_MTU_4096, a->max_msg_sz = 1 << 30, a->pkey_tbl_len = 128, a->active_width = 2, a->active_speed = 64;
	return 0;
}

int ibv_query_pkey(struct ibv_context *context, uint8_t port, int index, __be16 *key) {
	char *entry = getenv("MODEL_PKEYS") ?: "0xffff";
	for (; index && entry; index--)
		if ((entry = strchr(entry, ',')))
			entry++;
	*key = htobe16(entry ? strtol(entry, 0, 0) : 0);
	return 0;
}

ssize_t _ibv_query_gid_table(struct ibv_context *context, struct ibv_gid_entry *entries, size_t most, uint32_t flags, size_t size) {
	*entries = (struct ibv_gid_entry){.gid.raw = {0xfe, 0x80, [15] = DEVICE(context)->id + 1}, .port_num = 1};
	return 1;
}

int ibv_get_async_event(struct ibv_context *context, struct ibv_async_event *event) { return errno = EAGAIN, -1; }

struct ibv_pd *ibv_alloc_pd(struct ibv_context *context) { return NEW(ibv_pd, context); }
int ibv_dealloc_pd(struct ibv_pd *pd) { return 0; }

struct ibv_comp_channel *ibv_create_comp_channel(struct ibv_context *context) {
	struct ibv_comp_channel *channel = NEW(ibv_comp_channel, context);
	channel->fd = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC);
	return channel;
}

int ibv_destroy_comp_channel(struct ibv_comp_channel *channel) { return close(channel->fd); }

struct ibv_cq *ibv_create_cq(struct ibv_context *context, int size, void *user, struct ibv_comp_channel *channel, int vector) {
	struct ibv_cq *cq = NEW(ibv_cq, context);
	cq->channel = channel;
	return cq;
}

int ibv_destroy_cq(struct ibv_cq *cq) { return 0; }
void ibv_ack_cq_events(struct ibv_cq *cq, unsigned count) {}

int ibv_get_cq_event(struct ibv_comp_channel *channel, struct ibv_cq **cq, void **user) {
	uint64_t expirations;
	return read(channel->fd, &expirations, sizeof expirations) < 0 ? -1 : 0;
}

struct ibv_srq *ibv_create_srq(struct ibv_pd *pd, struct ibv_srq_init_attr *attr) {
	return setting("MODEL_SRQ", 1) ? NEW(ibv_srq, pd->context) : (errno = EOPNOTSUPP, NULL);
}

int ibv_destroy_srq(struct ibv_srq *srq) { return 0; }

struct ibv_qp *ibv_create_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *attr) {
	struct device *d = DEVICE(pd->context);
	struct qp *qp = calloc(1, sizeof *qp);
	uint32_t clamp = setting("MODEL_CLAMP", 1024);
	if (attr->cap.max_inline_data > clamp)
		attr->cap.max_inline_data = clamp;
	qp->public.context = pd->context, qp->public.qp_num = __atomic_add_fetch(&d->made, 1, __ATOMIC_RELAXED);
	qp->inline_size = attr->cap.max_inline_data, qp->most_reads = 1;
	qp->receives = attr->srq || !attr->cap.max_recv_wr ? &d->shared : calloc(1, sizeof *qp->receives);
	return &(d->qps[qp->public.qp_num % QPS] = qp)->public;
}

int ibv_destroy_qp(struct ibv_qp *qp) {
	DEVICE(qp->context)->qps[qp->qp_num % QPS] = NULL;
	return 0;
}

int ibv_modify_qp(struct ibv_qp *public, struct ibv_qp_attr *attr, int mask) {
	struct qp *qp = (struct qp *)public;
	struct device *d = DEVICE(public->context);
	if (mask & IBV_QP_PKEY_INDEX)
		d->partition = attr->pkey_index;
	if (mask & IBV_QP_AV) {
		qp->peer = attr->ah_attr.dlid - 1, qp->peer_qp = attr->dest_qp_num;
		madvise((void *)((uintptr_t)&fabric->end[qp->peer] & -4096), sizeof(struct end), MADV_POPULATE_WRITE); // no faults on the first lap
		madvise((void *)((uintptr_t)&fabric->end[d->id] & -4096), sizeof(struct end), MADV_POPULATE_WRITE);
	}
	if (mask & IBV_QP_MAX_QP_RD_ATOMIC)
		d->most_reads = qp->most_reads = attr->max_rd_atomic;
	if (mask & IBV_QP_TIMEOUT && (fabric->end[d->id].dead || fabric->end[qp->peer].dead))
		qp->patience = (attr->retry_cnt + 1) * (4096ull << attr->timeout) * per_ns;
	return qp->most_reads > READS ? EINVAL : 0;
}

struct ibv_mr *ibv_reg_mr_iova2(struct ibv_pd *pd, void *address, size_t length, uint64_t iova, unsigned access) {
	struct device *d = DEVICE(pd->context);
	int relaxed = (access & IBV_ACCESS_RELAXED_ORDERING) != 0;
	d->regions++, d->relaxed += relaxed, d->relaxed_windows += relaxed && access & IBV_ACCESS_REMOTE_WRITE;
	spin(registration + length * per_registered_byte);
	return NEW(ibv_mr, pd->context);
}

struct ibv_mr *ibv_reg_mr(struct ibv_pd *pd, void *address, size_t length, int access) { return ibv_reg_mr_iova2(pd, address, length, 0, access); }

int ibv_dereg_mr(struct ibv_mr *mr) {
	spin(deregistration);
	free(mr);
	return 0;
}
