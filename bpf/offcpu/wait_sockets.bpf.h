/* The files and sockets that threads wait on. Only long waits are asked about them. */
#pragma once

#include "bpf/offcpu/wait_reason.bpf.h"

#define S_IFMT 0170000
#define S_IFSOCK 0140000
#define AF_UNIX 1
#define AF_INET 2
#define AF_INET6 10
#define IPPROTO_TCP 6
#define TCP_ESTABLISHED 1

/* A request that was sent longer ago than this before a wait is not what the wait is for. */
#define REQUEST_AGE_NS 1000000000

/* The most that one end of a connection can be ahead of the other. */
#define TCP_IN_FLIGHT_BYTES (8 << 20)

const volatile __u32 jiffy_ns;

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct in6_addr___peer {
	__u8 bytes[16];
};

struct sock_common {
	__u32 skc_daddr;
	__u16 skc_dport;
	unsigned short skc_family;
	unsigned char skc_state;
	struct in6_addr___peer skc_v6_daddr;
};

struct sk_buff_head {
	__u32 qlen;
};

struct sock {
	struct sock_common __sk_common;
	struct sk_buff_head sk_receive_queue;
	int sk_err;
	__u8 sk_shutdown;
	__u16 sk_protocol;
	__u32 sk_max_ack_backlog;
};

struct tcp_sock {
	__u32 lsndtime, rcv_tstamp, rcv_nxt, write_seq;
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

struct file___open {
	struct inode___mode *f_inode;
	void *private_data;
};

struct fdtable {
	unsigned int max_fds;
	struct file___open **fd;
	unsigned long *open_fds;
};

struct files_struct {
	struct fdtable *fdt;
};

struct task_struct___files {
	struct files_struct *files;
};

struct list_head___ready {
	void *prev;
};

struct eventpoll {
	struct list_head___ready rdllist;
};

struct epitem {
	struct list_head___ready rdllink;
	struct {
		struct file___open *file;
	} ffd;
};

#pragma clang attribute pop

/* The address of a task's file with that descriptor, or 0. */
__noinline __u64 file_of(__u64 task_address, __u32 fd)
{
	struct fdtable *table =
		BPF_CORE_READ((struct task_struct___files *)task_address, files, fdt);
	__u64 file = 0;

	if (fd < BPF_CORE_READ(table, max_fds))
		bpf_probe_read_kernel(&file, sizeof(file), BPF_CORE_READ(table, fd) + fd);
	return file;
}

/* The address of its `struct sock`, or 0 if it is no socket. */
__noinline __u64 socket_of(__u64 file_address)
{
	struct file___open *file = (void *)file_address;

	if (!file || (BPF_CORE_READ(file, f_inode, i_mode) & S_IFMT) != S_IFSOCK)
		return 0;

	struct socket *socket = BPF_CORE_READ(file, private_data);

	return (__u64)BPF_CORE_READ(socket, sk);
}

/* A thread sleeps only while nothing is ready, so at its wakeup this is the file that woke it. */
static __always_inline __u64 epoll_ready_file(__u64 file_address)
{
	struct eventpoll *epoll = BPF_CORE_READ((struct file___open *)file_address, private_data);
	char *link = BPF_CORE_READ(epoll, rdllist.prev);

	if (link == (char *)epoll + bpf_core_field_offset(struct eventpoll, rdllist))
		return 0;

	struct epitem *item = (void *)(link - bpf_core_field_offset(struct epitem, rdllink));

	return (__u64)BPF_CORE_READ(item, ffd.file);
}

/* The one socket that the thread's system call is about, or 0. */
static __always_inline __u64 socket_in_use(struct task_struct *task, __u32 polled_fd)
{
	__u8 class = syscall_class_of(task);

	if (class != SYSCALL_TRANSFER && class != SYSCALL_SOCKET && class != SYSCALL_POLL_ARRAY)
		return 0;
	return socket_of(file_of(address_of(task), class == SYSCALL_POLL_ARRAY ?
							   polled_fd :
							   FIRST_ARGUMENT(task_regs(task))));
}

static __always_inline bool socket_is_tcp(__u64 address)
{
	struct sock *socket = (void *)address;
	__u16 family = BPF_CORE_READ(socket, __sk_common.skc_family);

	return (family == AF_INET || family == AF_INET6) &&
	       BPF_CORE_READ(socket, sk_protocol) == IPPROTO_TCP;
}

/* Whether two sockets are the ends of one TCP connection. NAT does not change sequence numbers. */
__noinline int sockets_are_connected(__u64 a_address, __u64 b_address)
{
	struct tcp_sock *a = (void *)a_address, *b = (void *)b_address;

	if (!a || !b || !socket_is_tcp(a_address) || !socket_is_tcp(b_address))
		return false;

	__u32 sent = BPF_CORE_READ(a, write_seq);

	return sent && sent - BPF_CORE_READ(b, rcv_nxt) < TCP_IN_FLIGHT_BYTES &&
	       BPF_CORE_READ(b, write_seq) - BPF_CORE_READ(a, rcv_nxt) < TCP_IN_FLIGHT_BYTES;
}

/* Whether its peer has just sent something. A socket's own timeout wakes its thread too. */
__noinline int socket_has_news(__u64 address)
{
	struct sock *socket = (void *)address;

	if (BPF_CORE_READ(socket, sk_receive_queue.qlen) || BPF_CORE_READ(socket, sk_err) ||
	    BPF_CORE_READ(socket, sk_shutdown))
		return true;
	return socket_is_tcp(address) &&
	       (__u32)bpf_jiffies64() - BPF_CORE_READ((struct tcp_sock *)socket, rcv_tstamp) <= 1;
}

/* Returns whether it is an IP socket. The port is 0 unless it is connected. */
__noinline int socket_find_peer(__u64 address, struct peer *ret)
{
	struct sock_common *socket = (void *)address;
	__u16 family = BPF_CORE_READ(socket, skc_family);

	if (!ret || (family != AF_INET && family != AF_INET6))
		return false;
	*ret = (struct peer){ .address = { [10] = 0xff, [11] = 0xff },
			      .port = BPF_CORE_READ(socket, skc_dport) };
	if (family == AF_INET6 && bpf_core_field_exists(socket->skc_v6_daddr))
		bpf_core_read(ret->address, sizeof(ret->address), &socket->skc_v6_daddr);
	else
		bpf_core_read(&ret->address[12], 4, &socket->skc_daddr);
	return true;
}

/* Whether this end made the connection, and has lately sent something on it. */
__noinline int socket_awaits_reply(__u64 address, __u64 waited_ns)
{
	struct sock *socket = (void *)address;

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
	return (wait->reason == REASON_IO || wait->reason == REASON_POLL) &&
	       socket_awaits_reply(socket_in_use(task, wait->polled_fd), waited_ns);
}
