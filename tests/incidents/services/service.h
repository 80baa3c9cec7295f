/*
 * What the services in C share. One thread accepts connections, and a worker from a pool serves
 * each until it closes. A request is a line with a command and a number. Its reply says when it
 * began and ended, and then has a result, which is a tid if another thread held it up.
 */
#pragma once

#include <arpa/inet.h>
#include <err.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "../../workloads/workload.h"

#define BACKLOG 128

struct request {
	int client;
	unsigned int number;
	double start, end; /* a command may set these, to report only a part of its time */
};

struct command {
	const char *name;
	int (*run)(struct request *request);
};

static struct {
	pthread_mutex_t mutex;
	pthread_cond_t filled;
	int fds[BACKLOG];
	unsigned int head, tail;
} queue = { .mutex = PTHREAD_MUTEX_INITIALIZER, .filled = PTHREAD_COND_INITIALIZER };

static double now(void)
{
	return now_ns(CLOCK_REALTIME) / 1e9;
}

static struct sockaddr_in loopback(const char *port)
{
	return (struct sockaddr_in){ .sin_family = AF_INET,
				     .sin_port = htons(strtol(port, NULL, 10)),
				     .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
}

/* Tells the client that this thread now has what others will wait for. */
static void say_started(const struct request *request)
{
	dprintf(request->client, "started %d\n", gettid());
}

static void serve(int fd, const struct command *commands)
{
	FILE *client = fdopen(fd, "r");
	char line[64];

	if (!client)
		err(1, "fdopen");
	while (fgets(line, sizeof(line), client)) {
		char *number = line;
		const char *name = strsep(&number, " ");
		const struct command *command = commands;

		while (command->name && strcmp(command->name, name) != 0)
			command++;
		if (!command->name || !number)
			break;

		struct request request = { fd, strtoul(number, NULL, 10), .start = now() };
		int result = command->run(&request);

		dprintf(fd, "%f %f %d\n", request.start, request.end ?: now(), result);
	}
	fclose(client);
}

FRAME int next_connection(void)
{
	pthread_mutex_lock(&queue.mutex);
	while (queue.head == queue.tail)
		pthread_cond_wait(&queue.filled, &queue.mutex);
	int fd = queue.fds[queue.head++ % BACKLOG];

	pthread_mutex_unlock(&queue.mutex);
	return fd;
}

static void *worker(void *commands)
{
	pthread_setname_np(pthread_self(), "worker");
	for (;;)
		serve(next_connection(), commands);
	return NULL;
}

static void enqueue(int fd)
{
	pthread_mutex_lock(&queue.mutex);
	if (queue.tail - queue.head < BACKLOG)
		queue.fds[queue.tail++ % BACKLOG] = fd;
	else
		close(fd);
	pthread_mutex_unlock(&queue.mutex);
	pthread_cond_signal(&queue.filled);
}

/* `commands` ends with one that has no name. */
static _Noreturn void run_service(const char *port, long workers, const struct command *commands)
{
	struct sockaddr_in address = loopback(port);
	int listener = socket(AF_INET, SOCK_STREAM, 0);
	pthread_t thread;

	signal(SIGPIPE, SIG_IGN);
	if (listener < 0 || bind(listener, (struct sockaddr *)&address, sizeof(address)) ||
	    listen(listener, BACKLOG))
		err(1, "listening");
	for (long i = 0; i < workers; i++)
		if (pthread_create(&thread, NULL, worker, (void *)commands))
			errx(1, "cannot start a worker");
	for (;;) {
		int fd = accept(listener, NULL, NULL);

		if (fd >= 0)
			enqueue(fd);
	}
}
