// Which threads are traced, and which account each one is counted in.
#pragma once

#include "maps.h"

static __u32 last_account;

// The tracer's own process.
static int tracer_tgid;
static __u32 tracer_level;
static __u64 tracer_namespace;

static __always_inline struct upid *upid_at(struct pid *pid, __u32 level)
{
	return (void *)pid + bpf_core_field_offset(pid->numbers) + level * bpf_core_type_size(struct upid);
}

// visible_pid returns the pid of a task's process in the tracer's pid namespace, or zero.
static __always_inline __u32 visible_pid(struct task_struct *task)
{
	if (!tracer_level)
		return task->tgid;
	struct pid *pid = BPF_CORE_READ(task, group_leader, thread_pid);
	if (BPF_CORE_READ(pid, level) < tracer_level)
		return 0;
	struct upid *upid = upid_at(pid, tracer_level);
	return (__u64)BPF_CORE_READ(upid, ns) == tracer_namespace ? BPF_CORE_READ(upid, nr) : 0;
}

static __always_inline void read_name(__u8 name[16], struct task_struct *task)
{
	bpf_core_read_str(name, 16, &task->group_leader->comm);
}

// open_account returns a new account, or parent if the map is full.
static __always_inline __u32 open_account(struct task_struct *task, __u32 parent)
{
	__u32 number = __sync_fetch_and_add(&last_account, 1) + 1;
	struct account *account = entry(&accounts, &number, &lost.accounts);
	if (!account)
		return parent;
	account->parent = parent;
	account->pid = visible_pid(task);
	struct pid *pid = BPF_CORE_READ(task, group_leader, thread_pid);
	struct upid *own = upid_at(pid, BPF_CORE_READ(pid, level));
	account->own_pid = BPF_CORE_READ(own, nr);
	read_name(account->name, task);
	return number;
}

static __always_inline struct usage usage_of(struct task_struct *task)
{
	return (struct usage){task->se.sum_exec_runtime, task->se.nr_migrations, task->min_flt, task->maj_flt};
}

static __always_inline bool follow(struct task_struct *task, __u32 account)
{
	if (!account)
		return 0;
	struct thread first = {.account = account, .settled = usage_of(task)};
	if (bpf_task_storage_get(&threads, task, &first, BPF_LOCAL_STORAGE_GET_F_CREATE))
		return 1;
	add(lost.threads, 1);
	return 0;
}

// settle adds what a thread has used since the last time to its account.
static __always_inline void settle(struct task_struct *task)
{
	struct thread *thread = traced(task);
	struct account *account = thread ? account_of(thread) : 0;
	if (!account)
		return;
	struct usage now = usage_of(task);
#define SETTLE(field) add(account->usage.field, now.field - __sync_lock_test_and_set(&thread->settled.field, now.field))
	SETTLE(ran);
	SETTLE(migrations);
	SETTLE(minor_faults);
	SETTLE(major_faults);
}

// A new task has not run yet. The launcher's children are daemons, and theirs are ranks.
SEC("tp_btf/sched_process_fork")
int on_fork(__u64 *args)
{
	struct task_struct *parent = (void *)args[0], *child = (void *)args[1];
	struct thread *thread = traced(parent);
	bool is_process = child->tgid != parent->tgid;
	if (thread)
		follow(child, is_process ? open_account(child, thread->account) : thread->account);
	else if (launching && is_process && parent->real_parent->tgid == tracer_tgid)
		follow(child, open_account(child, 0));
	return 0;
}

SEC("tp_btf/sched_process_exec")
int on_exec(__u64 *args)
{
	struct task_struct *task = (void *)args[0];
	struct thread *thread = traced(task);
	if (thread) {
		settle(task);
		thread->account = open_account(task, thread->account);
	}
	return 0;
}

// A parent may learn of an exit before the thread has left its CPU.
SEC("tp_btf/sched_process_exit")
int on_exit(__u64 *args)
{
	settle((void *)args[0]);
	return 0;
}

// The tracer runs this itself, before any other program.
SEC("raw_tp")
int find_tracer(void *unused)
{
	struct task_struct *tracer = (void *)bpf_get_current_task();
	struct pid *pid = BPF_CORE_READ(tracer, thread_pid);
	tracer_tgid = BPF_CORE_READ(tracer, tgid);
	tracer_level = BPF_CORE_READ(pid, level);
	struct upid *upid = upid_at(pid, tracer_level);
	tracer_namespace = (__u64)BPF_CORE_READ(upid, ns);
	return 0;
}

// Writes a byte for each thread of a wanted process that was not yet followed.
SEC("iter/task")
int adopt_threads(struct bpf_iter__task *ctx)
{
	struct task_struct *task = ctx->task;
	if (!task || traced(task))
		return 0;
	__u32 pid = visible_pid(task);
	__u32 *account = bpf_map_lookup_elem(&wanted, &pid);
	if (!account)
		return 0;
	if (!*account)
		*account = open_account(task, 0);
	if (follow(task, *account))
		bpf_seq_write(ctx->meta->seq, &pid, 1);
	return 0;
}

SEC("iter/task")
int settle_threads(struct bpf_iter__task *ctx)
{
	struct task_struct *task = ctx->task;
	if (task)
		settle(task);
	return 0;
}
