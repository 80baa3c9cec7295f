/* The functions by which a program or library hands out memory. */
#pragma once

#include "exporter/sources/alloc/uprobes.h"
#include "exporter/symbolize/functions_method.h"

struct allocator;

/* Sets `*ret` to NULL for a file that has none. */
int allocator_find(struct worker *worker, const struct worker_file *file, struct allocator **ret,
		   struct error *err);
void allocator_free(struct allocator *allocator);

/* Each cookie is a `union alloc_cookie`. The result borrows from the allocator. */
struct uprobe_sites allocator_sites(const struct allocator *allocator, int file_fd);
