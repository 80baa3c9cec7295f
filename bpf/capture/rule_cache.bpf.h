/* A per-CPU cache of unwind rules. Each table search that it saves costs a dozen cache misses. */
#pragma once

#include "bpf/shared/maps.bpf.h"

/* As many as fit in the kernel's limit on an element of a per-CPU map. */
#define CACHED_RULES 800

struct rule_cache {
	struct unwind_cached_rule slots[CACHED_RULES];
};

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct rule_cache);
} rule_caches SEC(".maps");

static __always_inline struct unwind_cached_rule *unwind_rule_cache_slot(__u64 frame)
{
	struct rule_cache *cache = map_element(&rule_caches, 0);
	__u64 index = (frame * 0x9e3779b97f4a7c15 >> 32) * CACHED_RULES >> 32;

	barrier_var(index);
	return cache && index < CACHED_RULES ? &cache->slots[index] : NULL;
}
