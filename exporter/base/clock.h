/* Time, always in nanoseconds. Code that decides by the time takes it as an argument. */
#pragma once

#include <stdint.h>

#define NS_PER_US INT64_C(1000)
#define NS_PER_MS INT64_C(1000000)
#define NS_PER_SECOND INT64_C(1000000000)

/* Since the Unix epoch. It can step either way. */
int64_t clock_wall_ns(void);

/* The clock of bpf_ktime_get_ns() and of g_get_monotonic_time(). */
int64_t clock_monotonic_ns(void);

/* The CPU time of the calling thread. */
int64_t clock_thread_cpu_ns(void);

/* RFC 3339 in UTC, to the millisecond. The caller frees it. */
char *clock_format(int64_t wall_ns);
