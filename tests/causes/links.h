/* The ways in which one member of a chain can wait for the next. */
#pragma once

#include <fcntl.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/file.h>
#include <sys/ioctl.h>
#include <sys/wait.h>

#include "actor.h"

#define FAR_HOST "192.0.2.2"
/* The test's shaper lets one such packet through at once, and delays the second. */
#define PACKET_BYTES 1400

struct link {
	pthread_mutex_t mutex;
	pthread_rwlock_t rwlock;
	pthread_cond_t condition;
	bool is_released;
	int near, far, epoll; /* the waiter's end, and the other */
	pid_t waiter;
};

struct kind {
	const char *name;
	void (*open)(struct link *link);    /* by the waiter, before the other exists; or NULL */
	void (*take)(struct link *link);    /* by the other, before the wait; or NULL */
	void (*wait)(struct link *link);    /* by the waiter */
	void (*release)(struct link *link); /* by the other */
	bool joins_threads;		    /* and not processes */
};

static void lock_mutex(struct link *link)
{
	pthread_mutex_lock(&link->mutex);
}

static void unlock_mutex(struct link *link)
{
	pthread_mutex_unlock(&link->mutex);
}

static void lock_to_write(struct link *link)
{
	pthread_rwlock_wrlock(&link->rwlock);
}

static void lock_to_read(struct link *link)
{
	pthread_rwlock_rdlock(&link->rwlock);
}

static void unlock_rwlock(struct link *link)
{
	pthread_rwlock_unlock(&link->rwlock);
}

static void wait_for_condition(struct link *link)
{
	pthread_mutex_lock(&link->mutex);
	while (!link->is_released)
		pthread_cond_wait(&link->condition, &link->mutex);
	pthread_mutex_unlock(&link->mutex);
}

static void signal_condition(struct link *link)
{
	pthread_mutex_lock(&link->mutex);
	link->is_released = true;
	pthread_cond_signal(&link->condition);
	pthread_mutex_unlock(&link->mutex);
}

static void open_pipe(struct link *link)
{
	int ends[2];

	CHECK(pipe(ends));
	link->near = ends[0];
	link->far = ends[1];
}

static void open_unix(struct link *link)
{
	int ends[2];

	CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
	link->near = ends[0];
	link->far = ends[1];
}

static void open_tcp(struct link *link)
{
	link->near = tcp_socket();
	link->far = connect_pair(link->near, tcp_socket(), "127.0.0.1");
}

/* A socket stays in the network namespace in which it was made. */
static int tcp_socket_in(const char *variable)
{
	CHECK(setns(CHECK(open(getenv(variable) ?: "", O_RDONLY)), CLONE_NEWNET));
	return tcp_socket();
}

static void open_veth(struct link *link)
{
	link->near = tcp_socket_in("NEAR_NETWORK");
	link->far = connect_pair(link->near, tcp_socket_in("FAR_NETWORK"), FAR_HOST);
	CHECK(setsockopt(link->far, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int)));
}

static void open_eventfd(struct link *link)
{
	link->near = link->far = CHECK(eventfd(0, 0));
}

static void open_epoll(struct link *link)
{
	open_tcp(link);
	link->epoll = CHECK(epoll_create1(0));
	CHECK(epoll_ctl(link->epoll, EPOLL_CTL_ADD, link->near,
			&(struct epoll_event){ .events = EPOLLIN }));
}

static void read_word(struct link *link)
{
	CHECK(read(link->near, &(uint64_t){ 0 }, sizeof(uint64_t)));
}

static void write_word(struct link *link)
{
	CHECK(write(link->far, &(uint64_t){ 1 }, sizeof(uint64_t)));
}

static void ask(struct link *link)
{
	CHECK(write(link->near, "?", 1));
	read_word(link);
}

static void wait_in_epoll(struct link *link)
{
	CHECK(epoll_wait(link->epoll, &(struct epoll_event){}, 1, -1));
}

static void ask_for_two_packets(struct link *link)
{
	char packets[2 * PACKET_BYTES];

	CHECK(write(link->near, "?", 1));
	CHECK(recv(link->near, packets, sizeof(packets), MSG_WAITALL));
}

static void send_two_packets(struct link *link)
{
	static const char packet[PACKET_BYTES];

	read_byte(link->far);
	for (int i = 0; i < 2; i++)
		CHECK(write(link->far, packet, sizeof(packet)));
}

/* Each end needs an open file of its own. */
static void open_file(struct link *link)
{
	char path[64];

	link->near = CHECK(memfd_create("lock", 0));
	snprintf(path, sizeof(path), "/proc/self/fd/%d", link->near);
	link->far = CHECK(open(path, O_RDWR));
}

static void take_file(struct link *link)
{
	CHECK(flock(link->far, LOCK_EX));
}

static void lock_file(struct link *link)
{
	CHECK(flock(link->near, LOCK_EX));
}

static void unlock_file(struct link *link)
{
	CHECK(flock(link->far, LOCK_UN));
}

static sigset_t the_signal(void)
{
	sigset_t set;

	sigemptyset(&set);
	sigaddset(&set, SIGUSR1);
	return set;
}

static void block_signal(struct link *link)
{
	sigset_t set = the_signal();

	link->waiter = getpid();
	CHECK(sigprocmask(SIG_BLOCK, &set, NULL));
}

static void wait_for_signal(struct link *link __attribute__((unused)))
{
	sigset_t set = the_signal();

	CHECK(sigwaitinfo(&set, NULL));
}

static void send_signal(struct link *link)
{
	CHECK(kill(link->waiter, SIGUSR1));
}

static void wait_for_child(struct link *link __attribute__((unused)))
{
	CHECK(wait(NULL));
}

static void leave(struct link *link __attribute__((unused)))
{
	_exit(0);
}

/* Even this question takes the pipe's mutex, which a splice() holds while it waits for data. */
static void lock_pipe(struct link *link)
{
	for (int queued = 0; !queued; usleep(1000))
		CHECK(ioctl(link->near, FIONREAD, &queued));
}

static const struct kind kinds[] = {
	{ "mutex", NULL, lock_mutex, lock_mutex, unlock_mutex, true },
	{ "rwlock", NULL, lock_to_write, lock_to_read, unlock_rwlock, true },
	{ "condition", NULL, NULL, wait_for_condition, signal_condition, true },
	{ "pipe", open_pipe, NULL, read_word, write_word, false },
	{ "unix", open_unix, NULL, ask, write_word, false },
	{ "tcp", open_tcp, NULL, ask, write_word, false },
	{ "veth", open_veth, NULL, ask, write_word, false },
	{ "shaped", open_veth, NULL, ask_for_two_packets, send_two_packets, false },
	{ "eventfd", open_eventfd, NULL, read_word, write_word, false },
	{ "epoll", open_epoll, NULL, wait_in_epoll, write_word, false },
	{ "flock", open_file, take_file, lock_file, unlock_file, false },
	{ "signal", block_signal, NULL, wait_for_signal, send_signal, false },
	{ "exit", NULL, NULL, wait_for_child, leave, false },
	{ "kernel", open_pipe, NULL, lock_pipe, write_word, false },
};
