/*
 * Threads whose waits tell a story. Each mode prints one line when it has got there, and then stays
 * until it is killed.
 *
 *   stalls needle     one wait of 300 ms for a lock, among 100,000 short ones and 500 idle threads;
 *                     prints its length and its end, in seconds
 *   stalls deadlock   two threads that each hold the lock that the other wants
 *   stalls pool N     N threads that wake up now and then and find nothing to do
 *   stalls parked N   N threads that never wake
 *   stalls locks N    N threads that each wait 20 ms for a lock, once a second
 *   stalls storm      two threads that hand a CPU back and forth as fast as they can
 *   stalls slices N   N threads that each burn 10 ms and sleep 50 ms, 25 times; prints the seconds
 *                     that they lived, slept and ran, all by their own clocks
 *   stalls busy N     the same, without the sleeps
 */
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/select.h>
#include <unistd.h>

#include "workload.h"

#define SHORT_WAITS 100000
#define ROUNDS 25
#define SLEEP_NS 50000000

static pthread_mutex_t locks[3] = { PTHREAD_MUTEX_INITIALIZER, PTHREAD_MUTEX_INITIALIZER,
				    PTHREAD_MUTEX_INITIALIZER };
static pthread_barrier_t barrier;
static long short_waits;
static int64_t lived_ns, ran_ns;

static pthread_t start(void *(*function)(void *), long argument, const char *name)
{
	pthread_attr_t attributes;
	pthread_t thread;

	pthread_attr_init(&attributes);
	pthread_attr_setstacksize(&attributes, 256 << 10);
	if (pthread_create(&thread, &attributes, function, (void *)argument) != 0)
		exit(1);
	pthread_setname_np(thread, name);
	return thread;
}

/* Waits for work that never comes, looking up every `period_ms` unless that is 0. */
FRAME void *idle(void *period_ms)
{
	pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
	pthread_cond_t work = PTHREAD_COND_INITIALIZER;

	pthread_mutex_lock(&mutex);
	for (;;) {
		int64_t until_ns = now_ns(CLOCK_REALTIME) + (long)period_ms * 1000000;
		struct timespec until = { until_ns / 1000000000, until_ns % 1000000000 };

		if (period_ms)
			pthread_cond_timedwait(&work, &mutex, &until);
		else
			pthread_cond_wait(&work, &mutex);
	}
	return NULL;
}

/* Each of two threads releases the other's lock and waits for its own, which glibc allows. */
FRAME void *take_turns(void *side)
{
	struct rusage usage;
	long counted = 0;

	for (long turn = 0;; turn++) {
		pthread_mutex_unlock(&locks[!side]);
		pthread_mutex_lock(&locks[!!side]);
		if (turn % 1000 == 0 && getrusage(RUSAGE_THREAD, &usage) == 0) {
			__atomic_fetch_add(&short_waits, usage.ru_nvcsw - counted,
					   __ATOMIC_RELAXED);
			counted = usage.ru_nvcsw;
		}
	}
	return NULL;
}

static void start_turns(void)
{
	cpu_set_t here;

	CPU_ZERO(&here);
	CPU_SET(sched_getcpu(), &here);
	pthread_mutex_lock(&locks[0]);
	pthread_mutex_lock(&locks[1]);
	for (long side = 0; side < 2; side++)
		pthread_setaffinity_np(start(take_turns, side, "turns"), sizeof(here), &here);
}

FRAME void *wait_for_the_needle(void *unused)
{
	pthread_barrier_wait(&barrier);

	int64_t start_ns = now_ns(CLOCK_REALTIME);

	pthread_mutex_lock(&locks[2]);

	int64_t end_ns = now_ns(CLOCK_REALTIME);

	printf("%.6f %.6f\n", (end_ns - start_ns) / 1e9, end_ns / 1e9);
	return unused;
}

static void await_short_waits(long n)
{
	while (__atomic_load_n(&short_waits, __ATOMIC_RELAXED) < n)
		usleep(10000);
}

static void needle(void)
{
	for (long i = 0; i < 500; i++)
		start(idle, i % 2 ? 500 + i : 0, "idle");
	start_turns();
	await_short_waits(SHORT_WAITS);

	pthread_mutex_lock(&locks[2]);

	pthread_t victim = start(wait_for_the_needle, 0, "victim");

	pthread_barrier_wait(&barrier);
	usleep(300000);
	pthread_mutex_unlock(&locks[2]);
	pthread_join(victim, NULL);
}

FRAME void *lock_left_then_right(void *unused)
{
	pthread_mutex_lock(&locks[0]);
	pthread_barrier_wait(&barrier);
	pthread_mutex_lock(&locks[1]);
	return unused;
}

FRAME void *lock_right_then_left(void *unused)
{
	pthread_mutex_lock(&locks[1]);
	pthread_barrier_wait(&barrier);
	puts("deadlocked");
	pthread_mutex_lock(&locks[0]);
	return unused;
}

FRAME void *burn_then_sleep(void *sleep_ns)
{
	for (int round = 0; round < ROUNDS; round++) {
		burn_for(10000000);
		if (sleep_ns)
			nanosleep(&(struct timespec){ .tv_nsec = (long)sleep_ns }, NULL);
	}
	__atomic_fetch_add(&lived_ns, now_ns(CLOCK_MONOTONIC), __ATOMIC_RELAXED);
	__atomic_fetch_add(&ran_ns, now_ns(CLOCK_THREAD_CPUTIME_ID), __ATOMIC_RELAXED);
	return NULL;
}

static void slices(long n, long sleep_ns)
{
	pthread_t threads[n];

	/* A life is counted from here, since a thread can wait long for its first turn. */
	for (long i = 0; i < n; i++) {
		__atomic_fetch_sub(&lived_ns, now_ns(CLOCK_MONOTONIC), __ATOMIC_RELAXED);
		threads[i] = start(burn_then_sleep, sleep_ns, "slices");
	}
	for (long i = 0; i < n; i++)
		pthread_join(threads[i], NULL);
	printf("%.6f %.6f %.6f\n", lived_ns / 1e9, n * ROUNDS * (sleep_ns / 1e9), ran_ns / 1e9);
}

struct contest {
	pthread_mutex_t lock;
	sem_t is_held;
};

FRAME void *need_the_lock(void *argument)
{
	struct contest *contest = argument;

	while (sem_wait(&contest->is_held) == 0) {
		pthread_mutex_lock(&contest->lock);
		pthread_mutex_unlock(&contest->lock);
	}
	return NULL;
}

FRAME void *hold_a_lock(void *delay_us)
{
	struct contest contest = { .lock = PTHREAD_MUTEX_INITIALIZER };

	sem_init(&contest.is_held, 0, 0);
	start(need_the_lock, (long)&contest, "victim");
	for (usleep((long)delay_us);; usleep(980000)) {
		pthread_mutex_lock(&contest.lock);
		sem_post(&contest.is_held);
		usleep(20000);
		pthread_mutex_unlock(&contest.lock);
	}
	return NULL;
}

int main(int argc, char **argv)
{
	const char *mode = argc > 1 ? argv[1] : "";
	long n = argc > 2 ? atol(argv[2]) : 1;
	bool pool = strcmp(mode, "pool") == 0;

	setvbuf(stdout, NULL, _IOLBF, 0);
	pthread_barrier_init(&barrier, NULL, 2);

	if (strcmp(mode, "needle") == 0) {
		needle();
	} else if (strcmp(mode, "deadlock") == 0) {
		start(lock_left_then_right, 0, "left");
		start(lock_right_then_left, 0, "right");
	} else if (pool || strcmp(mode, "parked") == 0) {
		for (long i = 0; i < n; i++)
			start(idle, pool ? 100 + 37 * i % 600 : 0, "idle");
		puts("idle");
	} else if (strcmp(mode, "locks") == 0) {
		for (long i = 0; i < n; i++)
			start(hold_a_lock, 1000000 * i / n, "holder");
		puts("locking");
	} else if (strcmp(mode, "storm") == 0) {
		start_turns();
		puts("storming");
	} else if (strcmp(mode, "slices") == 0) {
		slices(n, SLEEP_NS);
	} else if (strcmp(mode, "busy") == 0) {
		slices(n, 0);
	} else {
		return 2;
	}

	/* In poll, so that the main thread adds nothing to the reasons that the tests look at. */
	select(0, NULL, NULL, NULL, NULL);
	return 0;
}
