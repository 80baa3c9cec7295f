/* Reads the labels that runtime/pprof has set on a thread's goroutine, as labels.h describes. */
#pragma once

#include "bpf/runtimes/labels.h"

/* What Go keeps in the `data` of a struct label_source. */
struct __attribute__((may_alias)) go_label_layout {
	__u16 m_curg, g_labels;
	__u16 is_map; /* before Go 1.24; since then they are in a slice */
};

struct go_string {
	__u64 address, length;
};

/* A map with up to eight entries has one bucket. */
struct go_small_map {
	__u64 count;
	__u8 flags, log2_buckets;
	__u64 bucket;
};

#define GO_BUCKET_ENTRIES 8
#define GO_MIN_TOP_HASH 5 /* an entry with a lower one is empty */

/* These have not moved since Go 1.4. */
#define GO_LABELS_G_M 48
#define GO_LABELS_M_G0 0

UNWIND_INLINE __u64 go_label_word(const struct label_walk *walk, __u64 address)
{
	__u64 word;

	return runtime_read((void *)walk->env, address, &word, sizeof(word)) ? word : 0;
}

/* Returns the thread of which `g` is a stack, or 0 if that is no such thing. */
UNWIND_NOINLINE __u64 go_thread_of(const struct label_walk *walk, __u64 g)
{
	__u64 m = walk ? go_label_word(walk, g + GO_LABELS_G_M) : 0;

	return m && go_label_word(walk, go_label_word(walk, m + GO_LABELS_M_G0) + GO_LABELS_G_M) ==
				       m ?
		       m :
		       0;
}

/* Takes the addresses of two strings' headers. */
UNWIND_NOINLINE int go_add_label(struct label_walk *walk, __u64 key_at, __u64 value_at)
{
	struct go_string key, value;

	return walk && runtime_read((void *)walk->env, key_at, &key, sizeof(key)) &&
	       runtime_read((void *)walk->env, value_at, &value, sizeof(value)) &&
	       runtime_add_label(walk, key.address, key.length, value.address, value.length);
}

UNWIND_INLINE void go_read_slice(struct label_walk *walk, __u64 set)
{
	const __u64 size = sizeof(struct go_string);
	struct go_string slice;

	if (!runtime_read((void *)walk->env, set, &slice, sizeof(slice)))
		return;
	walk->is_cut = slice.length > MAX_PROGRAM_LABELS;
	for (__u64 i = 0; i < MAX_PROGRAM_LABELS && i < slice.length; i++)
		go_add_label(walk, slice.address + 2 * i * size,
			     slice.address + (2 * i + 1) * size);
}

/* A bucket has a byte of each entry's hash, then the keys, then the values. */
UNWIND_INLINE void go_read_map(struct label_walk *walk, __u64 set)
{
	const __u64 size = sizeof(struct go_string);
	struct go_small_map map;

	if (!runtime_read((void *)walk->env, go_label_word(walk, set), &map, sizeof(map)))
		return;
	walk->is_cut = map.log2_buckets;

	__u64 hashes = map.log2_buckets ? 0 : go_label_word(walk, map.bucket);
	__u64 keys = map.bucket + GO_BUCKET_ENTRIES;

	/* Labels are never deleted, so the entries in use come first. */
	for (__u64 i = 0; i < GO_BUCKET_ENTRIES && (__u8)(hashes >> 8 * i) >= GO_MIN_TOP_HASH; i++)
		go_add_label(walk, keys + i * size, keys + (GO_BUCKET_ENTRIES + i) * size);
}

UNWIND_INLINE void go_read_goroutine_labels(struct label_walk *walk, __u64 goroutine)
{
	const struct go_label_layout *layout = (const void *)&walk->source.data;
	/* The analyzer does not see that `data` holds the layout. */
	/* NOLINTNEXTLINE(clang-analyzer-core.UndefinedBinaryOperatorResult) */
	__u64 set = goroutine ? go_label_word(walk, goroutine + layout->g_labels) : 0;

	if (set && layout->is_map)
		go_read_map(walk, set);
	else if (set)
		go_read_slice(walk, set);
}

/* The current g is in a register while Go code runs, and on x86-64 usually first in the TLS too. */
UNWIND_INLINE void go_read_labels(struct label_walk *walk)
{
	const struct go_label_layout *layout = (const void *)&walk->source.data;
	__u64 m = go_thread_of(walk, walk->g_register) ?:
			  go_thread_of(walk, go_label_word(walk, walk->thread_pointer - 8));

	go_read_goroutine_labels(walk, m ? go_label_word(walk, m + layout->m_curg) : 0);
}
