/* futexes MODE: the main thread waits for ever in one way. Another holds the locks, and sleeps. */
#include <pthread.h>
#include <semaphore.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define WAIT_PRIVATE 128
#define WAIT_BITSET_PRIVATE_REALTIME (9 | 128 | 256)

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER, robust;
static bool held;

static void *hold(void *on_stack)
{
	pthread_mutex_lock(&mutex);
	pthread_mutex_lock(&robust);
	pthread_mutex_lock(on_stack);
	flockfile(stdout);
	__atomic_store_n(&held, true, __ATOMIC_RELEASE);
	for (;;)
		pause();
	return NULL;
}

/* Makes the call that a newer library than Debian 12's makes, on a word with zeros behind it. */
static void wait_as(int operation, unsigned int value, const struct timespec *until)
{
	static unsigned int words[4];

	words[0] = value;
	syscall(SYS_futex, words, operation, value, until, NULL, -1);
}

int main(int argc, char **argv)
{
	const char *mode = argc > 1 ? argv[1] : "";
	struct timespec until = { .tv_sec = time(NULL) + 1000 };
	pthread_mutex_t own = PTHREAD_MUTEX_INITIALIZER, on_stack = PTHREAD_MUTEX_INITIALIZER;
	pthread_cond_t condition = PTHREAD_COND_INITIALIZER;
	pthread_mutexattr_t attributes;
	pthread_t holder;
	sem_t semaphore;

	pthread_mutexattr_init(&attributes);
	pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
	pthread_mutex_init(&robust, &attributes);
	sem_init(&semaphore, 0, 0);
	pthread_mutex_lock(&own);
	pthread_create(&holder, NULL, hold, &on_stack);
	while (!__atomic_load_n(&held, __ATOMIC_ACQUIRE))
		usleep(1000);

	if (strcmp(mode, "mutex") == 0)
		pthread_mutex_lock(&on_stack);
	else if (strcmp(mode, "timed-mutex") == 0)
		pthread_mutex_timedlock(&mutex, &until);
	else if (strcmp(mode, "timed-robust") == 0)
		pthread_mutex_timedlock(&robust, &until);
	else if (strcmp(mode, "stdio") == 0)
		flockfile(stdout);
	else if (strcmp(mode, "join") == 0)
		pthread_join(holder, NULL);
	else if (strcmp(mode, "semaphore") == 0)
		sem_wait(&semaphore);
	else if (strcmp(mode, "condition") == 0)
		pthread_cond_timedwait(&condition, &own, &until);
	else if (strcmp(mode, "semaphore-of-musl-1.2.4") == 0)
		wait_as(WAIT_PRIVATE, 0x80000000, NULL);
	else if (strcmp(mode, "condition-of-glibc-2.41") == 0)
		wait_as(WAIT_BITSET_PRIVATE_REALTIME, 2, &until);
	return 2;
}
