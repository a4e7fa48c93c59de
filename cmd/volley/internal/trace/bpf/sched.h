// How long threads wait for a CPU, and behind whom.
#pragma once

#include "follow.h"

static __always_inline void identify(struct holder *holder, struct task_struct *task, struct thread *thread)
{
	*holder = (struct holder){.kind = HOLDER_IDLE};
	if (!task->tgid)
		return;
	holder->kind = task->flags & PF_KTHREAD ? HOLDER_KERNEL : HOLDER_PROCESS;
	holder->account = thread ? thread->account : 0;
	holder->pid = visible_pid(task);
	read_name(holder->name, task);
}

static __always_inline struct delay *delay_by(struct thread *thread, struct holder *holder)
{
	struct rivalry key = {thread->account, *holder};
	return entry(&delays, &key, &lost.delays);
}

// blame divides a wait among the tasks that held the CPU during it, as far back as the CPU's history goes. The task
// that preempts a thread is often not the one that then keeps the CPU.
static __always_inline void blame(struct thread *thread, __u64 from, __u64 until)
{
	__u32 zero = 0;
	struct history *history = bpf_map_lookup_percpu_elem(&histories, &zero, thread->queued_on);
	if (!history)
		return;
	__u64 count = history->count;
#pragma nounroll
	for (int back = 1; back <= TURNS && until > from; back++) {
		struct turn *turn = &history->turns[(count - back) % TURNS];
		__u64 began = turn->began;
		if (!began)
			return;
		if (began >= until) // another CPU's history moves on as it is read
			continue;
		struct delay *delay = delay_by(thread, &turn->holder);
		if (delay)
			add(delay->time, until - (began > from ? began : from));
		until = began;
	}
}

// Being global, it is verified once and not for each path that leads to it.
__noinline int wait_bucket(__u64 nanoseconds)
{
	int bucket = 0;
	for (__u64 limit = 1000; bucket < WAIT_BUCKETS - 1 && nanoseconds >= limit; limit *= 2)
		bucket++;
	return bucket;
}

static __always_inline void arrive(struct thread *thread, __u64 now)
{
	__u64 from = thread->queued_at;
	struct account *account = account_of(thread);
	thread->queued_at = 0;
	if (!account || !from || from > now)
		return;
	__u64 wait = now - from;
	__u64 bucket = wait_bucket(wait);
	barrier_var(bucket);
	if (bucket < WAIT_BUCKETS)
		add(account->waits[bucket], 1);
	add(account->waited, wait);
	// If this has overwritten a longer wait, write that one back.
	for (int tries = 0; tries < 3 && wait > account->longest_wait; tries++)
		wait = __sync_lock_test_and_set(&account->longest_wait, wait);
	blame(thread, from, now);
}

// displace records that a runnable thread has lost its CPU.
static __always_inline void displace(struct task_struct *task, struct thread *thread, struct holder *by, bool in_kernel)
{
	struct account *account = account_of(thread);
	if (!account)
		return;
	struct pt_regs *regs = (void *)bpf_task_pt_regs(task);
	if (!in_kernel && SYSCALL_NUMBER(regs) == yield_number) {
		add(account->yields, 1);
		return;
	}
	add(account->preemptions, 1);
	struct delay *delay = delay_by(thread, by);
	if (delay)
		add(delay->preemptions, 1);
}

SEC("tp_btf/sched_switch")
int on_switch(__u64 *args)
{
	bool preempted_in_kernel = args[0];
	struct task_struct *prev = (void *)args[1], *next = (void *)args[2];
	bool runnable = preempted_in_kernel || (unsigned int)args[3] == TASK_RUNNING;
	__u64 now = bpf_ktime_get_ns();
	__u32 zero = 0;
	struct history *history = bpf_map_lookup_elem(&histories, &zero);
	if (!history)
		return 0;

	struct thread *arriving = traced(next);
	if (arriving)
		arrive(arriving, now);
	struct turn *turn = &history->turns[history->count % TURNS];
	turn->began = now;
	identify(&turn->holder, next, arriving);
	history->count++;

	struct thread *leaving = traced(prev);
	if (!leaving)
		return 0;
	settle(prev);
	leaving->queued_at = runnable ? now : 0;
	leaving->queued_on = bpf_get_smp_processor_id();
	if (runnable)
		displace(prev, leaving, &turn->holder, preempted_in_kernel);
	return 0;
}

// A thread can be woken before it has left its CPU. Leaving overwrites what is noted here.
static __always_inline int enqueue(struct task_struct *task)
{
	struct thread *thread = traced(task);
	if (thread && !thread->queued_at) {
		thread->queued_at = bpf_ktime_get_ns();
		thread->queued_on = task->thread_info.cpu;
	}
	return 0;
}

SEC("tp_btf/sched_wakeup")
int on_wakeup(__u64 *args)
{
	return enqueue((void *)args[0]);
}

SEC("tp_btf/sched_wakeup_new")
int on_first_wakeup(__u64 *args)
{
	return enqueue((void *)args[0]);
}
