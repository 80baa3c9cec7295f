/*
 * Measures, from inside, what being watched costs a thread. Each mode prints nanoseconds.
 *
 *   costs switch        for each line of its input, a line of many pairs: a write and a read of a
 *                       pipe, which tell the CPU's speed at that moment; and the same with one
 *                       context switch, between two threads that share a CPU
 *   costs sample DEPTH  what interruptions take from each millisecond of a loop DEPTH calls deep:
 *                       the median of many short runs, which leaves out what else the machine does
 */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "workload.h"

#define RUNS 101
#define PAIRS 1500
#define ROUND_TRIPS 25
#define RUN_MS 10
#define INTERRUPTION_NS 500

static int there[2], back[2], own[2];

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

static int compare(const void *a, const void *b)
{
	return (*(int64_t *)a > *(int64_t *)b) - (*(int64_t *)a < *(int64_t *)b);
}

static inline __attribute__((always_inline)) int64_t median_of(int64_t (*run)(void))
{
	int64_t results[RUNS];

	for (int i = 0; i < RUNS; i++)
		results[i] = run();
	qsort(results, RUNS, sizeof(results[0]), compare);
	return results[RUNS / 2];
}

static int64_t time_passes(int from, int to)
{
	int64_t start_ns = now_ns(CLOCK_MONOTONIC);

	for (int i = 0; i < ROUND_TRIPS; i++)
		pass(from, to);
	return now_ns(CLOCK_MONOTONIC) - start_ns;
}

static int print_switches(void)
{
	pthread_t thread;
	char byte;

	if (pipe(there) < 0 || pipe(back) < 0 || pipe(own) < 0 ||
	    pthread_create(&thread, NULL, echo, NULL) != 0 || read(back[0], &byte, 1) != 1)
		return 1;
	while (getchar() == '\n') {
		for (int i = 0; i < PAIRS; i++) {
			long alone_ns = time_passes(own[0], own[1]) / ROUND_TRIPS;

			printf("%ld,%ld ", alone_ns,
			       (long)time_passes(back[0], there[1]) / (2 * ROUND_TRIPS));
		}
		putchar('\n');
		fflush(stdout);
	}
	return 0;
}

static int64_t time_interruptions(void)
{
	int64_t last_ns = now_ns(CLOCK_MONOTONIC), end_ns = last_ns + RUN_MS * 1000000, lost_ns = 0;

	while (last_ns < end_ns) {
		int64_t time_ns = now_ns(CLOCK_MONOTONIC);

		if (time_ns - last_ns > INTERRUPTION_NS)
			lost_ns += time_ns - last_ns;
		last_ns = time_ns;
	}
	return lost_ns / RUN_MS;
}

FRAME int64_t descend(int depth)
{
	return depth ? descend(depth - 1) : median_of(time_interruptions);
}

int main(int argc, char **argv)
{
	/* The frames above and below the recursion come to about seven. */
	if (argc == 3 && strcmp(argv[1], "sample") == 0)
		return printf("%ld\n", (long)descend(atoi(argv[2]) - 7)) < 0;
	if (argc == 2 && strcmp(argv[1], "switch") == 0)
		return print_switches();
	return 2;
}
