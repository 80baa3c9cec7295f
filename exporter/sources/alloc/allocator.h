/* The functions by which a program or library hands out memory, and takes it back. */
#pragma once

#include "exporter/sources/alloc/uprobes.h"
#include "exporter/worker/worker.h"

struct allocator;

/* Sets `*ret` to NULL for a file that has none. */
int allocator_find(struct worker *worker, const struct worker_file *file, bool follows_frees,
		   struct allocator **ret, struct error *err);
void allocator_free(struct allocator *allocator);

/*
 * Each cookie is a `union alloc_cookie`. The results borrow from the allocator, and have no
 * descriptors. If the returns are attached first, and all in order, no free can be missed.
 */
struct uprobe_sites allocator_calls(const struct allocator *allocator);
struct uprobe_sites allocator_returns(const struct allocator *allocator);
