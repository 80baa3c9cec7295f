/* What the workloads share. */
#pragma once

#include <stdint.h>
#include <time.h>

/* A function that keeps its name and its own frame, whatever the optimiser could do with it. */
#ifdef __clang__
#define FRAME __attribute__((noinline, disable_tail_calls)) static
#else
#define FRAME __attribute__((noipa, optimize("no-optimize-sibling-calls"))) static
#endif

static inline int64_t now_ns(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return now.tv_sec * INT64_C(1000000000) + now.tv_nsec;
}

/* Uses the CPU in the caller's own frame. */
static inline __attribute__((always_inline)) void burn(uint64_t iterations)
{
	for (uint64_t i = 0; i < iterations; i++)
		__asm__ volatile("" : "+r"(i));
}

static inline __attribute__((always_inline)) void burn_for(int64_t cpu_ns)
{
	int64_t end = now_ns(CLOCK_THREAD_CPUTIME_ID) + cpu_ns;

	while (now_ns(CLOCK_THREAD_CPUTIME_ID) < end)
		burn(200000);
}
