/* Turns traces into named stacks. Each frame is looked up once, in batches, by a worker. */
#pragma once

#include "exporter/stacks/file_cache.h"
#include "exporter/stacks/trace.h"
#include "exporter/symbolize/kernel_symbols.h"
#include "exporter/symbolize/symbolize.h"

struct symbolizer;

struct symbolizer *symbolizer_new(struct probes *probes, struct file_cache *files,
				  struct kernel_symbols *kernel, int procfs_fd,
				  const struct worker_options *options,
				  struct debug_sources debug_sources, int wake_fd);
/* Before file_cache_stop(). Returns false if a job is stuck, and is left behind. */
bool symbolizer_stop(struct symbolizer *symbolizer);
void symbolizer_free(struct symbolizer *symbolizer);

/* Takes in the name of an interpreted frame, before any trace that has it. */
void symbolizer_learn(struct symbolizer *symbolizer, const struct record_interpreted *record);
/* The secret with which the daemon hashes the interpreted frames that it walks itself. */
struct stack_id symbolizer_seed(const struct symbolizer *symbolizer);

/* Notes the names that a filled trace lacks. Returns false while it is worth waiting for them. */
bool symbolizer_prepare(struct symbolizer *symbolizer, struct trace *trace);

/* Sends for the names that have been noted. */
void symbolizer_send(struct symbolizer *symbolizer);
/* Takes in those that have been found. */
void symbolizer_receive(struct symbolizer *symbolizer);

/* Returns a reference to a filled trace's stack, with the names that are known by now. */
struct stack *symbolizer_stack(struct symbolizer *symbolizer, struct trace *trace);

/*
 * Once a second, or when the cache is full, and only once the ring buffer has been read: gives each
 * trace whose names have come its stack. No trace then depends on the cache, which can be trimmed.
 */
void symbolizer_tick(struct symbolizer *symbolizer, int64_t now_ns);
bool symbolizer_is_full(const struct symbolizer *symbolizer);
