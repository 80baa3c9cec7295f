/*
 * requests PORT CONNECTIONS REQUEST: times a server on loopback, each of whose replies one read
 * takes.
 *
 * For each line of its input it prints BLOCKS lines. The first number of each is the nanoseconds of
 * a write and a read of a pipe, which tell the CPU's speed at that moment. The others are those of
 * batches, each of one request on every connection.
 */
#include <arpa/inet.h>
#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "workload.h"

#define MAX_CONNECTIONS 64
#define BLOCKS 250
#define BLOCK_NS 2000000
#define MAX_BATCHES 1000
#define PIPE_PASSES 25

static int sockets[MAX_CONNECTIONS], n_sockets, own[2];
static const char *request;

static int connect_to(long port)
{
	struct sockaddr_in server = { .sin_family = AF_INET,
				      .sin_port = htons(port),
				      .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
	int fd = socket(AF_INET, SOCK_STREAM, 0);

	if (connect(fd, (struct sockaddr *)&server, sizeof(server)) < 0)
		err(1, "connect");
	return fd;
}

static long time_pipe(void)
{
	int64_t start_ns = now_ns(CLOCK_MONOTONIC);
	char byte = 0;

	for (int i = 0; i < PIPE_PASSES; i++)
		if (write(own[1], &byte, 1) != 1 || read(own[0], &byte, 1) != 1)
			err(1, "pipe");
	return (now_ns(CLOCK_MONOTONIC) - start_ns) / PIPE_PASSES;
}

static long time_batch(void)
{
	static char reply[1 << 16];
	int64_t start_ns = now_ns(CLOCK_MONOTONIC);

	for (int i = 0; i < n_sockets; i++)
		if (write(sockets[i], request, strlen(request)) <= 0)
			err(1, "write");
	for (int i = 0; i < n_sockets; i++)
		if (read(sockets[i], reply, sizeof(reply)) <= 0)
			errx(1, "the server did not answer");
	return now_ns(CLOCK_MONOTONIC) - start_ns;
}

int main(int argc, char **argv)
{
	static long times_ns[BLOCKS][MAX_BATCHES + 2]; /* each ends with 0 */

	n_sockets = argc == 4 ? strtol(argv[2], NULL, 10) : 0;
	if (n_sockets < 1 || n_sockets > MAX_CONNECTIONS || pipe(own) < 0)
		errx(2, "usage: requests PORT CONNECTIONS REQUEST");
	request = argv[3];
	for (int i = 0; i < n_sockets; i++)
		sockets[i] = connect_to(strtol(argv[1], NULL, 10));

	while (getchar() == '\n') {
		for (int block = 0; block < BLOCKS; block++) {
			long *next = times_ns[block], *end = next + 1 + MAX_BATCHES;

			*next++ = time_pipe();
			for (long spent_ns = 0; spent_ns < BLOCK_NS && next < end; next++)
				spent_ns += *next = time_batch();
			*next = 0;
		}
		for (int block = 0; block < BLOCKS; block++)
			for (const long *time_ns = times_ns[block]; *time_ns; time_ns++)
				printf("%ld%c", *time_ns, time_ns[1] ? ' ' : '\n');
		fflush(stdout);
	}
	return 0;
}
