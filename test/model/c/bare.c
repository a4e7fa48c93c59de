// An 8-byte ping-pong in plain C on the model: what libibverbs' calls cost with no library above them. It prints microseconds one way.
#define _GNU_SOURCE
#include <infiniband/verbs.h>
#include <sched.h>
#include <stdio.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { BUFFERS = 256, WARM_UP = 20000, ROUNDS = 200000 };

static char buffers[BUFFERS][8256], message[24];
static struct ibv_qp *qp;
static struct ibv_cq *cq;
static struct ibv_srq *srq;

static double microseconds(void) {
	struct timespec t;
	clock_gettime(CLOCK_MONOTONIC, &t);
	return t.tv_sec * 1e6 + t.tv_nsec / 1e3;
}

static void refill(long buffer) {
	struct ibv_sge part = {(uintptr_t)buffers[buffer], sizeof buffers[0]};
	struct ibv_recv_wr request = {buffer, NULL, &part, 1}, *bad;
	ibv_post_srq_recv(srq, &request, &bad);
}

static void send_one(void) {
	static long sent;
	struct ibv_sge part = {(uintptr_t)message, sizeof message};
	struct ibv_send_wr *bad, request = {
		.sg_list = &part, .num_sge = 1, .opcode = IBV_WR_SEND_WITH_IMM, .send_flags = IBV_SEND_INLINE | (++sent % 64 ? 0 : IBV_SEND_SIGNALED),
	};
	ibv_post_send(qp, &request, &bad);
}

static void receive_one(void) {
	static long emptied = -1;
	struct ibv_wc done;
	if (emptied >= 0)
		refill(emptied);
	while (!ibv_poll_cq(cq, 1, &done) || done.opcode != IBV_WC_RECV)
		;
	emptied = done.wr_id;
}

int main(void) {
	int child = !fork();
	cpu_set_t cpus;
	CPU_ZERO(&cpus);
	CPU_SET(child, &cpus);
	sched_setaffinity(0, sizeof cpus, &cpus);

	struct ibv_context *context = ibv_open_device(ibv_get_device_list(NULL)[0]);
	struct ibv_port_attr port;
	ibv_query_port(context, 1, &port);
	struct ibv_pd *pd = ibv_alloc_pd(context);
	cq = ibv_create_cq(context, 512, NULL, NULL, 0);
	srq = ibv_create_srq(pd, NULL);
	qp = ibv_create_qp(pd, &(struct ibv_qp_init_attr){.srq = srq, .cap.max_inline_data = 220});
	ibv_modify_qp(qp, &(struct ibv_qp_attr){.ah_attr.dlid = 3 - port.lid}, IBV_QP_AV);
	for (int i = 0; i < BUFFERS; i++)
		refill(i);

	double start = 0;
	for (int i = -WARM_UP; i < ROUNDS; i++) {
		if (i == 0)
			start = microseconds();
		if (child)
			receive_one(), send_one();
		else
			send_one(), receive_one();
	}
	if (!child) {
		printf("%.3f\n", (microseconds() - start) / ROUNDS / 2);
		wait(NULL);
	}
}
