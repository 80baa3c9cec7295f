/*
 * Where each cgroup's off-CPU time is counted. Every series is in a hash map, which takes memory
 * only for those that exist. A lookup there is slow, and all CPUs would write the same cache lines.
 * So a series also claims one of a few places if that is free, and each CPU then has its own counts
 * for it. The daemon adds them up, and takes places from series that hardly use them.
 */
#pragma once

#include "bpf/offcpu/offcpu.h"
#include "bpf/shared/maps.bpf.h"

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(max_entries, 1); /* the daemon sets it */
	__type(key, __u64);
	__type(value, struct cgroup_waits);
} waits SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, NEAR_SERIES);
	__type(key, __u32);
	__type(value, struct cgroup_waits);
} near_waits SEC(".maps");

/* Each switch reads one of these, so they share no cache line with anything that is written. */
__u64 near_claims[NEAR_SERIES] __attribute__((aligned(64)));

static const struct cgroup_waits no_waits;

/* All CPUs share these counts. */
static __always_inline struct cgroup_waits *series_find(__u64 id)
{
	return bpf_map_lookup_elem(&waits, &id);
}

/* This CPU's own counts, or NULL if the series does not have that place. */
static __always_inline struct cgroup_waits *series_find_near(__u64 id, __u32 place)
{
	place %= NEAR_SERIES;
	return near_claims[place] == NEAR_CLAIM(id) ? map_element(&near_waits, place) : NULL;
}

/* Returns the series' place, if it has or can get one. In a race it gets two, which is harmless. */
__noinline int series_claim(__u64 id)
{
	for (int place = 0; place < NEAR_SERIES; place++)
		if (near_claims[place] == NEAR_CLAIM(id))
			return place;
	for (int place = 0; place < NEAR_SERIES; place++) {
		if (near_claims[place] == NEAR_FREE) {
			__sync_val_compare_and_swap(&near_claims[place], NEAR_FREE, NEAR_CLAIM(id));
			return place;
		}
	}
	return 0;
}

/* Returns whether the series exists now. */
static __always_inline bool series_add(__u64 id)
{
	return bpf_map_lookup_elem(&waits, &id) ||
	       !bpf_map_update_elem(&waits, &id, (void *)&no_waits, BPF_NOEXIST);
}

static __always_inline void series_remove(__u64 id)
{
	bpf_map_delete_elem(&waits, &id);
}
