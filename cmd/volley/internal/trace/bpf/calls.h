// System calls, and the retransmits of the sockets that they send on.
#pragma once

#include "maps.h"

// A retransmit happens in whatever task a timer interrupts, so a socket's owner is noted beforehand.
static __always_inline void claim(struct file *file, __u32 account)
{
	if ((BPF_CORE_READ(file, f_inode, i_mode) & S_IFMT) != S_IFSOCK)
		return;
	struct socket *socket = BPF_CORE_READ(file, private_data);
	struct sock *sock = BPF_CORE_READ(socket, sk);
	if (BPF_CORE_READ(sock, sk_type) != SOCK_STREAM || BPF_CORE_READ(sock, sk_protocol) != IPPROTO_TCP)
		return;
	__u32 *owner = entry(&sockets, &sock, &lost.sockets);
	if (owner)
		*owner = account;
}

static __always_inline struct file *file_at(struct task_struct *task, __u32 fd)
{
	struct fdtable *table = BPF_CORE_READ(task, files, fdt);
	struct file *file = 0;
	if (fd < BPF_CORE_READ(table, max_fds))
		bpf_probe_read_kernel(&file, sizeof(file), BPF_CORE_READ(table, fd) + fd);
	return file;
}

SEC("tp_btf/sys_enter")
int on_syscall(__u64 *args)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct thread *thread = traced(task);
	if (!thread)
		return 0;
	struct pt_regs *regs = (void *)args[0];
	__u64 number = args[1];
	struct call call = {thread->account, number};
	__u64 *count = entry(&calls, &call, &lost.calls);
	if (count)
		add(*count, 1);
	if (number < SYSCALLS && sends[number])
		claim(file_at(task, FIRST_ARGUMENT(regs)), thread->account);
	return 0;
}

// A process that is attached to may have sent already.
SEC("iter/task_file")
int adopt_sockets(struct bpf_iter__task_file *ctx)
{
	struct task_struct *task = ctx->task;
	struct file *file = ctx->file;
	struct thread *thread = task ? traced(task) : 0;
	if (thread && file)
		claim(file, thread->account);
	return 0;
}

SEC("tp_btf/tcp_retransmit_skb")
int on_retransmit(__u64 *args)
{
	__u64 sock = args[0];
	__u32 *owner = bpf_map_lookup_elem(&sockets, &sock);
	struct account *account = owner ? bpf_map_lookup_elem(&accounts, owner) : 0;
	if (account)
		add(account->retransmits, 1);
	return 0;
}

SEC("tp_btf/tcp_destroy_sock")
int on_socket_end(__u64 *args)
{
	__u64 sock = args[0];
	bpf_map_delete_elem(&sockets, &sock);
	return 0;
}
