/*
 * Threads with nothing to do: idlers THREADS LONGEST_MS SEED. Each wait's timeout is drawn anew,
 * between a hundredth of LONGEST_MS and all of it. It prints "ready" once all threads exist.
 */
#include <err.h>
#include <math.h>
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#define STACK_BYTES (128 * 1024UL)

static long longest_ms;
static int silent_pipe[2];

static struct timespec deadline_in(long ms)
{
	struct timespec time;

	clock_gettime(CLOCK_REALTIME, &time);
	long ns = time.tv_nsec + ms * 1000000;

	return (struct timespec){ .tv_sec = time.tv_sec + ns / 1000000000,
				  .tv_nsec = ns % 1000000000 };
}

static void wait_on_condition(long ms)
{
	pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
	pthread_cond_t condition = PTHREAD_COND_INITIALIZER;
	struct timespec deadline = deadline_in(ms);

	pthread_mutex_lock(&mutex);
	pthread_cond_timedwait(&condition, &mutex, &deadline);
	pthread_mutex_unlock(&mutex);
}

static void wait_on_semaphore(long ms)
{
	struct timespec deadline = deadline_in(ms);
	sem_t semaphore;

	sem_init(&semaphore, 0, 0);
	sem_timedwait(&semaphore, &deadline);
	sem_destroy(&semaphore);
}

static void wait_in_sleep(long ms)
{
	usleep(ms * 1000);
}

static void wait_in_poll(long ms)
{
	struct pollfd input = { .fd = silent_pipe[0], .events = POLLIN };

	poll(&input, 1, (int)ms);
}

static void (*const waits[])(long ms) = { wait_in_sleep, wait_on_condition, wait_in_poll,
					  wait_on_semaphore };
#define KINDS (sizeof(waits) / sizeof(waits[0]))

/* Four threads in five keep to one kind of wait, and the fifth goes through them all in turn. */
static void *idle(void *argument)
{
	unsigned int seed = (unsigned long)argument;
	unsigned int kind = seed % (KINDS + 1);

	for (unsigned int turn = seed;; turn++) {
		double fraction = pow(100, -(double)rand_r(&seed) / RAND_MAX);

		waits[kind < KINDS ? kind : turn % KINDS](lround(ceil(longest_ms * fraction)));
	}
	return NULL;
}

int main(int argc, char **argv)
{
	if (argc != 4)
		errx(2, "usage: idlers THREADS LONGEST_MS SEED");
	long threads = strtol(argv[1], NULL, 10), seed = strtol(argv[3], NULL, 10);
	pthread_attr_t attributes;
	pthread_t thread;

	longest_ms = strtol(argv[2], NULL, 10);
	if (pipe(silent_pipe))
		err(1, "pipe");
	pthread_attr_init(&attributes);
	pthread_attr_setstacksize(&attributes, STACK_BYTES);
	for (long i = 1; i < threads; i++)
		if (pthread_create(&thread, &attributes, idle, (void *)(seed + i)))
			errx(1, "cannot start thread %ld", i);
	puts("ready");
	fflush(stdout);
	idle((void *)seed);
}
