/*
 * What the programs of these tests share. Each names its threads, prints "ready", and begins at a
 * line on its input. All waits under serve_request() are in the middle of work.
 */
#pragma once

#include <arpa/inet.h>
#include <err.h>
#include <netinet/tcp.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "../workloads/workload.h"

#define MS INT64_C(1000000)
#define LENGTH(array) (sizeof(array) / sizeof((array)[0]))
#define CHECK(call) check((call), #call)

static inline long check(long result, const char *call)
{
	if (result < 0)
		err(1, "%s", call);
	return result;
}

static inline void name_thread(const char *name)
{
	CHECK(prctl(PR_SET_NAME, name));
}

static inline pthread_t start_thread(void *(*run)(void *), void *argument)
{
	pthread_t thread;

	if (pthread_create(&thread, NULL, run, argument) != 0)
		errx(1, "cannot start a thread");
	return thread;
}

static inline void read_byte(int fd)
{
	char byte;

	if (CHECK(read(fd, &byte, 1)) != 1)
		exit(0);
}

static inline void wait_for_cue(void)
{
	dprintf(STDOUT_FILENO, "ready\n");
	read_byte(STDIN_FILENO);
}

/* Spins in the caller's own frame, by a clock that takes no system call. */
static inline __attribute__((always_inline)) void spin_for(int64_t ns)
{
	for (int64_t end = now_ns(CLOCK_MONOTONIC) + ns; now_ns(CLOCK_MONOTONIC) < end;)
		burn(2000);
}

/* Connects `client` to `listener`, two new TCP sockets, and returns the end that is accepted. */
static inline int connect_pair(int client, int listener, const char *host)
{
	struct sockaddr_in address = { .sin_family = AF_INET, .sin_addr.s_addr = inet_addr(host) };
	socklen_t size = sizeof(address);

	CHECK(bind(listener, (struct sockaddr *)&address, size));
	CHECK(listen(listener, 1));
	CHECK(getsockname(listener, (struct sockaddr *)&address, &size));
	CHECK(connect(client, (struct sockaddr *)&address, size));
	return CHECK(accept(listener, NULL, NULL));
}

static inline int tcp_socket(void)
{
	return CHECK(socket(AF_INET, SOCK_STREAM, 0));
}
