/*
 * Processes that change, or come and go, under the profiler.
 *
 *   lives exec PROGRAM...   burns half a second in before_exec(), then becomes PROGRAM
 *   lives pid N PROGRAM...  runs PROGRAM in a child that has the pid N
 *   lives brief N           starts N copies of itself, two at a time, that each burn 20 ms
 *   lives swap A B          burns in library A's first_library(), unloads it, and burns in B's
 *                           second_library(); prints where each was loaded
 *   lives library PATH F    burns in a library's function F until it is killed
 *   lives crowded PATH F    the same, among thousands of mappings
 *   lives stacks            burns in each of a million distinct stacks, until it is killed
 *   lives masked FILE       has a thread that sleeps for ever, with FILE mapped over its stack
 *   lives name              burns in a thread whose name is cut inside a character
 */
#include <dlfcn.h>
#include <fcntl.h>
#include <linux/sched.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "workload.h"

#define HALF_A_SECOND_NS 500000000
#define PATH_BITS 20

FRAME void before_exec(void)
{
	burn_for(HALF_A_SECOND_NS);
}

static int run_with_pid(pid_t pid, char **command)
{
	struct clone_args arguments = { .exit_signal = SIGCHLD,
					.set_tid = (uintptr_t)&pid,
					.set_tid_size = 1 };

	if (syscall(SYS_clone3, &arguments, sizeof(arguments)) == 0)
		return execv(command[0], command);
	return wait(NULL) != pid;
}

FRAME void brief_life(void)
{
	while (now_ns(CLOCK_PROCESS_CPUTIME_ID) < 20000000)
		burn(100000);
}

static void start_brief_lives(char *self, int n)
{
	for (int i = 0; i < n; i++) {
		if (i >= 2)
			wait(NULL);
		if (fork() == 0)
			_exit(execl(self, self, "live", NULL));
	}
	while (wait(NULL) > 0)
		;
}

FRAME void burn_in_library(const char *path, const char *name, int64_t cpu_ns)
{
	void *library = dlopen(path, RTLD_NOW);
	void (*function)(int64_t) = library ? dlsym(library, name) : NULL;

	if (!function)
		exit(1);
	printf("%p\n", function);
	fflush(stdout);
	function(cpu_ns);
	dlclose(library);
}

/* A stack spells a number in zero() and one(), and its leaf is named after that number's parity. */
FRAME void even(void)
{
	burn(20000);
}

FRAME void odd(void)
{
	burn(20000);
}

FRAME void zero(unsigned int bits, int left, int ones);
FRAME void one(unsigned int bits, int left, int ones);

static inline __attribute__((always_inline)) void descend(unsigned int bits, int left, int ones)
{
	if (left)
		(bits & 1 ? one : zero)(bits >> 1, left - 1, ones + (bits & 1));
	else
		(ones & 1 ? odd : even)();
}

FRAME void zero(unsigned int bits, int left, int ones)
{
	descend(bits, left, ones);
}

FRAME void one(unsigned int bits, int left, int ones)
{
	descend(bits, left, ones);
}

static void *sleep_for_ever(void *ret_tid)
{
	*(volatile pid_t *)ret_tid = gettid();
	pause();
	return NULL;
}

static bool is_paused(pid_t tid)
{
	char text[64] = "";

	snprintf(text, sizeof(text), "/proc/self/task/%d/stat", tid);

	int fd = open(text, O_RDONLY);

	return read(fd, text, sizeof(text) - 1) > 0 && close(fd) == 0 && strstr(text, ") S ");
}

static int mask_a_stack(const char *path)
{
	static char stack[1 << 16] __attribute__((aligned(1 << 16)));
	static volatile pid_t tid;
	pthread_attr_t attributes;
	pthread_t thread;

	pthread_attr_init(&attributes);
	pthread_attr_setstack(&attributes, stack, sizeof(stack));
	if (pthread_create(&thread, &attributes, sleep_for_ever, (void *)&tid) != 0)
		return 1;
	while (!is_paused(tid))
		usleep(1000);
	if (mmap(stack, sizeof(stack), PROT_READ, MAP_PRIVATE | MAP_FIXED, open(path, O_RDONLY),
		 0) != stack)
		return 1;
	puts("masked");
	fflush(stdout);
	return pause();
}

int main(int argc, char **argv)
{
	const char *mode = argc > 1 ? argv[1] : "";

	if (strcmp(mode, "exec") == 0) {
		before_exec();
		return execv(argv[2], argv + 2);
	}
	if (strcmp(mode, "pid") == 0)
		return run_with_pid(atoi(argv[2]), argv + 3);
	if (strcmp(mode, "masked") == 0)
		return mask_a_stack(argv[2]);
	if (strcmp(mode, "brief") == 0)
		start_brief_lives(argv[0], atoi(argv[2]));
	if (strcmp(mode, "live") == 0)
		brief_life();
	if (strcmp(mode, "swap") == 0) {
		burn_in_library(argv[2], "first_library", HALF_A_SECOND_NS);
		burn_in_library(argv[3], "second_library", HALF_A_SECOND_NS);
	}
	/* Neighbours differ in protection, or the kernel would merge them. */
	for (int i = 0; strcmp(mode, "crowded") == 0 && i < 5000; i++)
		(void)mmap(NULL, 4096, i % 2 ? PROT_READ : PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS,
			   -1, 0);
	if (strcmp(mode, "library") == 0 || strcmp(mode, "crowded") == 0)
		burn_in_library(argv[2], argv[3], INT64_MAX / 2);
	srandom(getpid());
	while (strcmp(mode, "stacks") == 0)
		descend(random(), PATH_BITS, 0);
	if (strcmp(mode, "name") == 0) {
		prctl(PR_SET_NAME, "fourteen bytes\xc3\xa9");
		burn_for(INT64_MAX / 2);
	}
	return 0;
}
