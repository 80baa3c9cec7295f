/*
 * Reads the memory profile that Go's runtime keeps, from outside. The runtime only ever adds
 * buckets to its list, so nothing needs to be stopped. What we read can be hostile.
 */
#pragma once

#include "exporter/runtimes/go/go_heap_layout.h"

#define GO_HEAP_MAX_BUCKETS 100000
#define GO_HEAP_MAX_FRAMES 128

struct go_heap {
	struct go_heap_layout layout;
	uint64_t bias; /* added to a linked address */
	int memory_fd;
};

/* The sampled objects of one size that one stack has allocated. */
struct go_bucket {
	uint64_t address, size_bytes, n_frames;
	uint64_t n_allocated; /* since the process began */
	uint64_t n_held;      /* at the last collection, as Go's own profile has it */
	double scale;	      /* how many objects a sampled one stands for */
};

/*
 * Appends each `struct go_bucket`. Fails with -ESRCH if the process has gone, -ENODATA if it keeps
 * no profile, -EPROTO if that has another layout, and -E2BIG beyond GO_HEAP_MAX_BUCKETS.
 */
int go_heap_read(const struct go_heap *heap, GArray *buckets);

/* Gives an offset in the file for each function of its stack, the leaf first. Returns how many. */
size_t go_heap_read_stack(const struct go_heap *heap, const struct go_bucket *bucket,
			  uint64_t ret_offsets[static GO_HEAP_MAX_FRAMES]);
