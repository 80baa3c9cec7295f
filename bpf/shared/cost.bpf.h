/*
 * The probes time themselves. The kernel can do that too, but only for every program on the host,
 * and at two readings of the clock for each run.
 */
#pragma once

#include "bpf/shared/maps.bpf.h"

#define TIMED_SHIFT 8

static __always_inline void cost_of_sample(__u64 type, __u64 start_ns)
{
	struct control *shared = map_element(&control, 0);

	barrier_var(type);
	if (shared && type < SAMPLE_TYPES)
		__sync_fetch_and_add(&shared->sampling_ns[type], bpf_ktime_get_ns() - start_ns);
}

static __noinline void cost_of_many_runs(__u64 start_ns)
{
	__u64 length_ns = bpf_ktime_get_ns() - start_ns;
	struct control *shared = map_element(&control, 0);

	if (shared)
		__sync_fetch_and_add(&shared->scheduler_ns, length_ns << TIMED_SHIFT);
}

/* Times one run in 256, which a hash of its start picks. */
static __always_inline void cost_of_scheduling(__u64 start_ns)
{
	if (!((__u32)start_ns * 0x61c88647U >> (32 - TIMED_SHIFT)))
		cost_of_many_runs(start_ns);
}
