/* Builds a path from names that are found from the leaf upwards. */
#pragma once

#include "bpf/shared/maps.bpf.h"

#define PATH_DEPTH 32	/* of a deeper path, the names nearest the root are kept */
#define PATH_CLIMB 4096 /* the most steps towards the root */
#define NAME_BYTES 256

/*
 * Programs that can interrupt or preempt each other on one CPU each have their own scratch space:
 * each object has its own maps, and within one, each of these has its own element. Even under
 * PREEMPT_RT, perf events and the scheduler's probes run with preemption off. Uprobes and iterators
 * can be preempted, so the first take a flag, and each of the others is run by one thread.
 */
enum context {
	CONTEXT_EVENT,
	CONTEXT_SCRAPE,
	CONTEXT_RECORDER,
	CONTEXTS,
};

/*
 * All the state lies in a map, where the verifier does not track it, so the loops cost it little.
 */
struct path_builder {
	__u64 node, mount; /* the current position on the way to the root */
	__u64 root_node, root_mount;
	__u64 names[PATH_DEPTH];
	__u32 depth, length;
	char text[PATH_BYTES + NAME_BYTES + 1];
	struct target_key key;
	struct cgroup_entry entry;
};

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, CONTEXTS);
	__type(key, __u32);
	__type(value, struct path_builder);
} path_builders SEC(".maps");

static __always_inline void path_push(struct path_builder *path, const void *name)
{
	path->names[path->depth++ % PATH_DEPTH] = (__u64)name;
}

static long path_append(__u32 i, struct path_builder **ctx)
{
	struct path_builder *path = *ctx;
	__u64 length = path->length;

	if (i >= path->depth || length >= PATH_BYTES)
		return 1;

	const void *name = (void *)path->names[(path->depth - 1 - i) % PATH_DEPTH];
	long copied = bpf_probe_read_kernel_str(&path->text[length + 1], NAME_BYTES, name);

	if (copied <= 0)
		return 1;
	path->text[length] = '/';
	path->length = length + copied;
	return 0;
}

/* Calls `climb` until it returns 1, and joins the names that it pushed into `text` and `ret`. */
static __always_inline void path_build(struct path_builder *path, void *climb, char *ret)
{
	path->depth = path->length = 0;
	path->text[0] = 0;
	bpf_loop(PATH_CLIMB, climb, &path, 0);
	bpf_loop(PATH_DEPTH, path_append, &path, 0);
	bpf_probe_read_kernel_str(ret, PATH_BYTES, path->text);
}
