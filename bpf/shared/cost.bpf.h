/*
 * The probes time themselves. The kernel can do that too, but only for every program on the host,
 * and at two readings of the clock for each run.
 */
#pragma once

#include "bpf/shared/maps.bpf.h"

static __always_inline void cost_of_sample(__u64 type, __u64 start_ns)
{
	struct control *shared = map_element(&control, 0);

	barrier_var(type);
	if (shared && type < SAMPLE_TYPES)
		__sync_fetch_and_add(&shared->sampling_ns[type], bpf_ktime_get_ns() - start_ns);
}
