/*
 * The maps that every BPF object declares. The daemon creates them once, and all objects share
 * them.
 */
#pragma once

#include "bpf/shared/kernel.bpf.h"
#include "bpf/shared/shared.h"

/* The kernel allows most of its helpers only in programs with a GPL-compatible license. */
char LICENSE[] SEC("license") = "Dual MIT/GPL";

const volatile struct settings settings;

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(map_flags, BPF_F_MMAPABLE);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct control);
} control SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, 1 << 16); /* the daemon sets it */
} records SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_LPM_TRIE);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(max_entries, MAX_TARGETS);
	__type(key, struct target_key);
	__type(value, bool);
} target_cgroups SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, MAX_TARGETS);
	__type(key, char[COMM_BYTES]);
	__type(value, bool);
} target_comms SEC(".maps");

/* By id: every cgroup in which a task has been seen. */
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(max_entries, MAX_CGROUPS);
	__type(key, __u64);
	__type(value, struct cgroup_entry);
} cgroups SEC(".maps");

/* Inner maps give sizes, since clang emits no full types for what only they mention. */
struct table_map {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(map_flags, BPF_F_MMAPABLE | BPF_F_INNER_MAP);
	__uint(max_entries, 1);
	__uint(key_size, sizeof(__u32));
	__uint(value_size, sizeof(union unwind_block));
};

/* By a file's key: its unwind table. */
struct {
	__uint(type, BPF_MAP_TYPE_HASH_OF_MAPS);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(max_entries, MAX_FILES);
	__type(key, __u64);
	__array(values, struct table_map);
} tables SEC(".maps");

/* By a file's key. An entry can outlast its table, for the next process's first samples. */
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(max_entries, MAX_INTERPRETERS);
	__type(key, __u64);
	__type(value, struct interpreter);
} interpreters SEC(".maps");

/* By pid. */
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(max_entries, MAX_JIT_PROCESSES);
	__type(key, __u32);
	__type(value, struct jit_layout);
} jit_layouts SEC(".maps");

/* By pid. */
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(max_entries, MAX_THREAD_CONTEXTS);
	__type(key, __u32);
	__type(value, struct thread_context_place);
} thread_contexts SEC(".maps");

/* By a file's key: see file_users.bpf.h. */
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(max_entries, MAX_FILES);
	__type(key, __u64);
	__type(value, struct wanted_file);
} wanted_files SEC(".maps");

struct count_map {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 1);
	__uint(key_size, sizeof(struct count_key));
	__uint(value_size, sizeof(struct count));
};

/*
 * The map that samples are counted in now. The daemon swaps it for another, and the kernel returns
 * from that call only once no program can still be using the old one.
 */
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY_OF_MAPS);
	__uint(max_entries, 1);
	__type(key, __u32);
	__array(values, struct count_map);
} counts SEC(".maps");

/* By CPU. */
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(map_flags, BPF_F_MMAPABLE);
	__uint(max_entries, 1); /* the daemon sets it */
	__type(key, __u32);
	__type(value, struct recent_samples);
} recent_samples SEC(".maps");

/* The probes' only way to read the current process's memory. Leaves `ret` zeroed on failure. */
static __always_inline bool user_read(void *ret, __u32 size_bytes, __u64 address)
{
	if (settings.reads_user_memory)
		return !bpf_probe_read_user(ret, size_bytes, (void *)address);
	bpf_probe_read_kernel(ret, size_bytes, NULL);
	return false;
}
#pragma clang poison bpf_probe_read_user bpf_probe_read_user_str

static __always_inline void *map_element(void *map, __u32 index)
{
	return bpf_map_lookup_elem(map, &index);
}

/* The daemon reads the buffer at the end of each window, and before that only if it is filling. */
static __always_inline bool record_send(void *record, __u64 size_bytes)
{
	bool filling = bpf_ringbuf_query(&records, BPF_RB_AVAIL_DATA) >
		       bpf_ringbuf_query(&records, BPF_RB_RING_SIZE) / 8;

	return !bpf_ringbuf_output(&records, record, size_bytes,
				   filling ? BPF_RB_FORCE_WAKEUP : BPF_RB_NO_WAKEUP);
}

static __always_inline bool record_send_now(void *record, __u64 size_bytes)
{
	return !bpf_ringbuf_output(&records, record, size_bytes, BPF_RB_FORCE_WAKEUP);
}

static __always_inline void count_loss(__u64 type, enum loss cause)
{
	struct control *shared = map_element(&control, 0);

	barrier_var(type);
	if (shared && type < SAMPLE_TYPES)
		__sync_fetch_and_add(&shared->lost[type][cause], 1);
}

static __always_inline void count_limit(enum limit limit)
{
	struct control *shared = map_element(&control, 0);

	if (shared)
		__sync_fetch_and_add(&shared->limits_reached[limit], 1);
}
