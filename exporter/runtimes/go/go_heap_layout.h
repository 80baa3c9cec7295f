/* Where a Go program keeps its memory profile. Addresses are those at which its file is linked. */
#pragma once

#include "exporter/runtimes/go/goroutine_layout.h"
#include "exporter/worker/method.h"

extern const struct worker_method go_heap_method;

struct go_heap_layout {
	struct go_range text; /* empty unless the file is a Go program */
	uint64_t text_offset; /* in the file */
	/* runtime.mbuckets and runtime.MemProfileRate, or 0 if we cannot find them. */
	uint64_t buckets, rate;
};

/* In a worker. */
struct go_heap_layout go_heap_layout_find(const struct elf_file *file);

int go_heap_layout_request(struct worker *worker, const struct worker_file *file,
			   struct go_heap_layout *ret, struct error *err);
