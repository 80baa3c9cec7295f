/* A library whose one function, ENTRY, uses the CPU in a function that is not exported. */
#include "tests/workloads/workload.h"

#ifndef ENTRY
#define ENTRY first_library
#endif

void ENTRY(int64_t cpu_ns);

FRAME void private_loop(void)
{
	for (volatile int i = 0; i < 1000000; i++)
		;
}

void ENTRY(int64_t cpu_ns)
{
	int64_t end_ns = now_ns(CLOCK_THREAD_CPUTIME_ID) + cpu_ns;

	while (now_ns(CLOCK_THREAD_CPUTIME_ID) < end_ns)
		private_loop();
}
