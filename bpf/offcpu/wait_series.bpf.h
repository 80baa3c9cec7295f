/*
 * Where each cgroup's off-CPU time is counted. Every series is in a hash map, which takes memory
 * only for those that exist. A lookup there is slow, so a series also takes its slot in a small
 * array if that is free, and counts there. The daemon adds the two.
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

struct near_series near_series[NEAR_SERIES];

static const struct cgroup_waits no_waits;

static __always_inline struct cgroup_waits *series_find(__u64 id)
{
	struct near_series *near = &near_series[near_place(id)];

	if (near->claim == NEAR_CLAIM(id))
		return &near->waits;

	__u64 key = id;

	return bpf_map_lookup_elem(&waits, &key);
}

/* Returns whether the series exists now. */
static __always_inline bool series_add(__u64 id)
{
	if (bpf_map_lookup_elem(&waits, &id))
		return true;
	if (bpf_map_update_elem(&waits, &id, (void *)&no_waits, BPF_NOEXIST))
		return false;
	__sync_val_compare_and_swap(&near_series[near_place(id)].claim, NEAR_FREE, NEAR_CLAIM(id));
	return true;
}

static __always_inline void series_remove(__u64 id)
{
	struct near_series *near = &near_series[near_place(id)];

	bpf_map_delete_elem(&waits, &id);
	if (__sync_val_compare_and_swap(&near->claim, NEAR_CLAIM(id), NEAR_CLEARING) !=
	    NEAR_CLAIM(id))
		return;
	bpf_probe_read_kernel(&near->waits, sizeof(near->waits), &no_waits);
	__sync_val_compare_and_swap(&near->claim, NEAR_CLEARING, NEAR_FREE);
}
