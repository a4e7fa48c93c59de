// What the programs need of the kernel. Each structure has only the fields that are read, and the
// loader finds their offsets in the running kernel's BTF.
#pragma once

typedef unsigned char __u8;
typedef unsigned short __u16, __be16;
typedef unsigned int __u32, __be32, __wsum;
typedef unsigned long long __u64;
typedef int __s32;
typedef long long __s64;
typedef _Bool bool;

// From <linux/bpf.h>, which would tie the objects to the headers of the machine that builds them.
#define BPF_MAP_TYPE_HASH 1
#define BPF_MAP_TYPE_PERCPU_ARRAY 6
#define BPF_MAP_TYPE_TASK_STORAGE 29
#define BPF_F_NO_PREALLOC 1
#define BPF_LOCAL_STORAGE_GET_F_CREATE 1
#define BPF_ANY 0
#define BPF_NOEXIST 1

#define TASK_RUNNING 0
#define PF_KTHREAD 0x00200000
#define S_IFMT 0170000
#define S_IFSOCK 0140000
#define SOCK_STREAM 1
#define IPPROTO_TCP 6

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct upid {
	int nr;
	struct pid_namespace *ns;
};

struct pid {
	unsigned int level;
	struct upid numbers[1];
};

struct thread_info {
	__u32 cpu;
};

struct sched_entity {
	__u64 sum_exec_runtime, nr_migrations;
};

struct inode {
	unsigned short i_mode;
};

struct file {
	struct inode *f_inode;
	void *private_data;
};

struct fdtable {
	unsigned int max_fds;
	struct file **fd;
};

struct files_struct {
	struct fdtable *fdt;
};

struct task_struct {
	struct thread_info thread_info;
	unsigned int flags;
	struct sched_entity se;
	int tgid;
	struct task_struct *real_parent, *group_leader;
	struct pid *thread_pid;
	unsigned long min_flt, maj_flt;
	char comm[16];
	struct files_struct *files;
};

struct sock {
	__u16 sk_type, sk_protocol;
};

struct socket {
	struct sock *sk;
};

struct bpf_iter_meta {
	struct seq_file *seq;
};

struct bpf_iter__task {
	struct bpf_iter_meta *meta;
	struct task_struct *task;
};

struct bpf_iter__task_file {
	struct task_struct *task;
	struct file *file;
};

// SYSCALL_NUMBER is negative in a thread that an interrupt brought into the kernel.
#if defined(__TARGET_ARCH_x86)
struct pt_regs {
	unsigned long di, orig_ax;
};
#define SYSCALL_NUMBER(r) ((r)->orig_ax)
#define FIRST_ARGUMENT(r) ((r)->di)
#elif defined(__TARGET_ARCH_arm64)
struct pt_regs {
	__u64 orig_x0;
	__s32 syscallno;
};
#define SYSCALL_NUMBER(r) ((r)->syscallno)
#define FIRST_ARGUMENT(r) ((r)->orig_x0)
#endif

#pragma clang attribute pop

#include <bpf/bpf_helpers.h>
#include <bpf/bpf_core_read.h>
