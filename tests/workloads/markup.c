/*
 * markup: a process, a thread and a function whose names are markup. It uses some CPU, waits for a
 * lock, and prints a line.
 */
#include <pthread.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "workload.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_barrier_t barrier;

FRAME void *markup(void *unused)
{
	prctl(PR_SET_NAME, "<i>\x01\xef\xbf\xbf]]>&");
	burn_for(200000000);
	pthread_barrier_wait(&barrier);
	pthread_mutex_lock(&lock);
	return unused;
}

int main(void)
{
	pthread_t thread;

	prctl(PR_SET_NAME, "<u>\"'&amp;</u>");
	pthread_barrier_init(&barrier, NULL, 2);
	pthread_mutex_lock(&lock);
	pthread_create(&thread, NULL, markup, NULL);
	pthread_barrier_wait(&barrier);
	usleep(150000);
	pthread_mutex_unlock(&lock);
	pthread_join(thread, NULL);
	puts("done");
	fflush(stdout);
	pause();
	return 0;
}
