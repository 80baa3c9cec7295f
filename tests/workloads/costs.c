/*
 * Measures, from inside, what being watched costs a thread. Each mode prints nanoseconds.
 *
 *   costs switch        one context switch, between two threads that share a pipe and a CPU
 *   costs sample DEPTH  the median interruption of a loop that is DEPTH calls deep
 */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "workload.h"

#define ROUND_TRIPS 100000
#define INTERRUPTIONS 1500
#define INTERRUPTION_NS 1000

static int there[2], back[2];

static void pass(int from, int to)
{
	char byte = 0;

	if (write(to, &byte, 1) != 1 || read(from, &byte, 1) != 1)
		exit(1);
}

static void *echo(void *unused)
{
	for (;;)
		pass(there[0], back[1]);
	return unused;
}

static int64_t switch_ns(void)
{
	pthread_t thread;
	char byte;

	if (pipe(there) < 0 || pipe(back) < 0 || pthread_create(&thread, NULL, echo, NULL) != 0 ||
	    read(back[0], &byte, 1) != 1)
		exit(1);

	int64_t start_ns = now_ns(CLOCK_MONOTONIC);

	for (int i = 0; i < ROUND_TRIPS; i++)
		pass(back[0], there[1]);
	return (now_ns(CLOCK_MONOTONIC) - start_ns) / (2 * ROUND_TRIPS);
}

static int compare(const void *a, const void *b)
{
	return (*(int64_t *)a > *(int64_t *)b) - (*(int64_t *)a < *(int64_t *)b);
}

static int64_t interruption_ns(void)
{
	static int64_t gaps[INTERRUPTIONS];
	int64_t last_ns = now_ns(CLOCK_MONOTONIC);

	for (int n = 0; n < INTERRUPTIONS;) {
		int64_t time_ns = now_ns(CLOCK_MONOTONIC);

		if (time_ns - last_ns > INTERRUPTION_NS)
			gaps[n++] = time_ns - last_ns;
		last_ns = time_ns;
	}
	qsort(gaps, INTERRUPTIONS, sizeof(gaps[0]), compare);
	return gaps[INTERRUPTIONS / 2];
}

FRAME int64_t descend(int depth)
{
	return depth ? descend(depth - 1) : interruption_ns();
}

int main(int argc, char **argv)
{
	/* The frames above and below the recursion come to seven. */
	if (argc == 3 && strcmp(argv[1], "sample") == 0)
		return printf("%ld\n", (long)descend(atoi(argv[2]) - 7)) < 0;
	if (argc == 2 && strcmp(argv[1], "switch") == 0)
		return printf("%ld\n", (long)switch_ns()) < 0;
	return 2;
}
