// What the programs keep, and share with Go.
#pragma once

#include "kernel.h"

#define WAIT_BUCKETS 24
#define SYSCALLS 512
#define TURNS 32

// Counts that the kernel keeps for each thread. Reading them when a thread leaves its CPU costs less
// than a hook on each event, and arm64 has no tracepoint for page faults.
struct usage {
	__u64 ran, migrations, minor_faults, major_faults;
};

// An account is one program in one process, with all its threads: fork and exec each open a new one.
// Accounts are numbered from 1 in the order of opening.
struct account {
	__u32 parent;
	__u32 pid, own_pid; // as the tracer knows it, and as it knows itself
	__u8 name[16];
	struct usage usage;
	__u64 waited, longest_wait, preemptions, yields, retransmits;
	__u64 waits[WAIT_BUCKETS]; // under 1 µs, under 2 µs, under 4 µs...
};

struct thread {
	__u32 account;
	__u32 queued_on; // a CPU
	__u64 queued_at; // zero unless it is waiting for one
	struct usage settled;
};

enum holder_kind { HOLDER_PROCESS, HOLDER_KERNEL, HOLDER_IDLE };

// A holder is whatever has a CPU.
struct holder {
	enum holder_kind kind;
	__u32 account, pid; // zero if it is not traced, or not in the tracer's pid namespace
	__u8 name[16];
};

// A history is a ring of the latest turns on one CPU.
struct history {
	__u64 count;
	struct turn {
		__u64 began;
		struct holder holder;
	} turns[TURNS];
};

struct rivalry {
	__u32 account;
	struct holder holder;
};

struct delay {
	__u64 time, preemptions;
};

struct call {
	__u32 account, number;
};

// How often a map had no room.
struct losses {
	__u64 accounts, threads, delays, calls, sockets;
};

#define HASH(name, key_type, value_type, limit, flags) \
	struct {                                       \
		__uint(type, BPF_MAP_TYPE_HASH);       \
		__uint(map_flags, flags);              \
		__uint(max_entries, limit);            \
		__type(key, key_type);                 \
		__type(value, value_type);             \
	} name SEC(".maps")

HASH(accounts, __u32, struct account, 1 << 16, BPF_F_NO_PREALLOC);
HASH(calls, struct call, __u64, 1 << 19, BPF_F_NO_PREALLOC);

// The scheduler adds several of these with interrupts off, when the kernel cannot get more memory.
HASH(delays, struct rivalry, struct delay, 1 << 17, 0);

// Maps a TCP socket's address to the account that last sent on it.
HASH(sockets, __u64, __u32, 1 << 16, BPF_F_NO_PREALLOC);

// Maps each wanted pid to its account, once it has one. Go sets the size.
HASH(wanted, __u32, __u32, 1, 0);

struct {
	__uint(type, BPF_MAP_TYPE_TASK_STORAGE);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__type(key, int);
	__type(value, struct thread);
} threads SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct history);
} histories SEC(".maps");

// Go sets these before loading.
const volatile bool launching;
const volatile __u32 yield_number;
const volatile bool sends[SYSCALLS]; // whether a system call sends on its first argument

struct losses lost;

#define add(counter, n) ((void)__sync_fetch_and_add(&(counter), n))

// entry returns a key's value, which starts as zeros. If the map is full it adds to *losses.
static __always_inline void *entry(void *map, const void *key, __u64 *losses)
{
	static const struct account zeros; // the largest value
	void *value = bpf_map_lookup_elem(map, key);
	if (value)
		return value;
	bpf_map_update_elem(map, key, &zeros, BPF_NOEXIST); // another CPU may be first
	value = bpf_map_lookup_elem(map, key);
	if (!value)
		add(*losses, 1);
	return value;
}

static __always_inline struct thread *traced(struct task_struct *task)
{
	return bpf_task_storage_get(&threads, task, 0, 0);
}

static __always_inline struct account *account_of(struct thread *thread)
{
	return bpf_map_lookup_elem(&accounts, &thread->account);
}
