/*
 * From the probes' maps to samples with named stacks. Apart from the functions that say otherwise,
 * all of this belongs to the recorder's thread, and none of it waits for a file to be parsed.
 */
#pragma once

#include "exporter/stacks/file_cache.h"
#include "exporter/stacks/raw_samples.h"
#include "exporter/symbolize/kernel_symbols.h"

struct stacks;

/* `wake_fd` is an eventfd that is raised when stacks_progress() has work. */
int stacks_new(const struct collector_host *host, int wake_fd, struct stacks **ret,
	       struct error *err);
void stacks_free(struct stacks *stacks);

/* Safe from any thread. */
struct probes *stacks_probes(struct stacks *stacks);
struct meter *stacks_meter(struct stacks *stacks);
/* For the collectors too, before the recorder starts. */
struct kernel_symbols *stacks_kernel_symbols(struct stacks *stacks);

/* Readable when stacks_progress() has work, too. */
int stacks_poll_fd(const struct stacks *stacks);
/* When it has work at the latest. */
int64_t stacks_deadline(const struct stacks *stacks);
void stacks_progress(struct stacks *stacks);

/* Reads an iterator's `struct swept_wait` records to their end, into the next cut. */
void stacks_read_sweep(struct stacks *stacks, int iterator_fd);

/*
 * Returns the `struct raw_sample`s since the last cut. After one that ends a window, whatever has
 * been idle is evicted.
 */
GArray *stacks_cut(struct stacks *stacks, bool ends_window);

/* False while it is worth waiting for the rest of a trace. */
bool stacks_is_ready(struct stacks *stacks, struct trace *trace);

/* Returns a reference to the stack, as far as it is known by now. */
struct stack *stacks_symbolize(struct stacks *stacks, struct trace *trace);

struct file_cache_usage stacks_files_usage(const struct stacks *stacks);
