/* What a wait was for, and how it ended. These are asked of long waits only, just after they end.
 */
#pragma once

#include "bpf/offcpu/wait_reason.bpf.h"

#define S_IFMT 0170000
#define S_IFSOCK 0140000
#define AF_UNIX 1
#define IPPROTO_TCP 6
#define TCP_ESTABLISHED 1

/* A request that was sent longer ago than this before a wait is not what the wait is for. */
#define REQUEST_AGE_NS 1000000000

#define MAX_KERNEL_STACK_BYTES (64 << 10)
#define TIMEOUT_MARKS 4096

const volatile __u32 jiffy_ns;

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct sock_common {
	unsigned short skc_family;
	unsigned char skc_state;
};

struct sock {
	struct sock_common __sk_common;
	__u16 sk_protocol;
	__u32 sk_max_ack_backlog;
};

struct tcp_sock {
	__u32 lsndtime;
};

struct unix_sock {
	void *addr;
	struct sock *peer;
};

struct socket {
	struct sock *sk;
};

struct inode___mode {
	unsigned short i_mode;
};

struct file___socket {
	struct inode___mode *f_inode;
	struct socket *private_data;
};

struct fdtable {
	unsigned int max_fds;
	struct file___socket **fd;
};

struct files_struct {
	struct fdtable *fdt;
};

typedef struct {
	unsigned long sig[1];
} sigset_t;

struct sigpending {
	sigset_t signal;
};

struct signal_struct___pending {
	struct sigpending shared_pending;
};

struct task_struct___ending {
	void *stack;
	struct files_struct *files;
	struct signal_struct___pending *signal;
	struct sigpending pending;
	sigset_t blocked;
};

struct hrtimer_sleeper {
	struct task_struct *task;
};

#pragma clang attribute pop

/* By a thread's id: that id, above the low bits of the time at which its timeout last expired. */
static __u64 timeout_marks[TIMEOUT_MARKS];

static __always_inline __u32 mark_time(__u64 time_ns)
{
	return time_ns >> 10;
}

/* The timer of a timed wait is the first member of a sleeper, which lies on its thread's stack. */
static __always_inline void timeout_mark(void *timer, __u64 now_ns)
{
	struct hrtimer_sleeper *sleeper = (void *)address_of(timer);
	struct task_struct *task = BPF_CORE_READ(sleeper, task);

	if ((__s64)task >= 0 ||
	    (__u64)sleeper - (__u64)BPF_CORE_READ((struct task_struct___ending *)task, stack) >=
		    MAX_KERNEL_STACK_BYTES)
		return;

	__u32 tid = BPF_CORE_READ(task, pid);

	timeout_marks[tid % TIMEOUT_MARKS] = (__u64)tid << 32 | mark_time(now_ns);
}

static __always_inline bool wait_timed_out(struct task_struct *task, __u64 start_ns, __u64 end_ns)
{
	__u32 tid = task->pid;
	__u64 mark = timeout_marks[tid % TIMEOUT_MARKS];

	return mark >> 32 == tid &&
	       mark_time(end_ns) - (__u32)mark <= mark_time(end_ns - start_ns) + 1;
}

static __always_inline bool wait_was_signalled(__u64 address)
{
	struct task_struct___ending *task = (void *)address;

	return (BPF_CORE_READ(task, pending.signal.sig[0]) |
		BPF_CORE_READ(task, signal, shared_pending.signal.sig[0])) &
	       ~BPF_CORE_READ(task, blocked.sig[0]);
}

/* A task's socket with that descriptor, or NULL. */
static __always_inline struct sock *socket_of(__u64 address, __u32 fd)
{
	struct task_struct___ending *task = (void *)address;
	struct fdtable *table = BPF_CORE_READ(task, files, fdt);
	struct file___socket *file = NULL;

	if (fd >= BPF_CORE_READ(table, max_fds))
		return NULL;
	bpf_probe_read_kernel(&file, sizeof(void *), BPF_CORE_READ(table, fd) + fd);
	if (!file || (BPF_CORE_READ(file, f_inode, i_mode) & S_IFMT) != S_IFSOCK)
		return NULL;
	return BPF_CORE_READ(file, private_data, sk);
}

/* Whether this end made the connection, and has lately sent something on it. */
__noinline int socket_awaits_reply(__u64 task_address, __u32 fd, __u64 waited_ns)
{
	struct sock *socket = socket_of(task_address, fd);

	if (!socket)
		return false;
	/* An accepted socket has its listener's address, and a pair of sockets has none. */
	if (BPF_CORE_READ(socket, __sk_common.skc_family) == AF_UNIX) {
		struct unix_sock *own = (void *)socket;
		struct unix_sock *peer = (void *)BPF_CORE_READ(own, peer);

		return peer && !BPF_CORE_READ(own, addr) && BPF_CORE_READ(peer, addr);
	}
	if (BPF_CORE_READ(socket, sk_protocol) != IPPROTO_TCP)
		return BPF_CORE_READ(socket, __sk_common.skc_state) == TCP_ESTABLISHED;

	__u32 age = bpf_jiffies64() - BPF_CORE_READ((struct tcp_sock *)socket, lsndtime);

	/* An accepted socket inherits its listener's backlog. */
	return !BPF_CORE_READ(socket, sk_max_ack_backlog) &&
	       (__u64)age * jiffy_ns <= waited_ns + REQUEST_AGE_NS;
}

/* Whether the thread was waiting, as a client, for the reply to a request of its own. */
static __always_inline bool wait_was_for_reply(const struct task_wait *wait,
					       struct task_struct *task, __u64 waited_ns)
{
	struct pt_regs *regs = task_regs(task);
	__u64 number = syscall_number(regs);

	barrier_var(number);
	if (number >= MAX_SYSCALLS || regs_are_32_bit(regs))
		return false;

	__u8 class = syscall_classes[number];

	if (class != SYSCALL_TRANSFER && class != SYSCALL_SOCKET && class != SYSCALL_POLL_ARRAY)
		return false;
	return socket_awaits_reply(
		address_of(task),
		class == SYSCALL_POLL_ARRAY ? wait->polled_fd : FIRST_ARGUMENT(regs), waited_ns);
}
