/* The heaps of one request's Go processes. Whatever reads them can block for ever. */
#pragma once

#include "exporter/model/sample.h"
#include "exporter/runtimes/go/go_heap.h"

struct go_heaps;

struct go_heaps *go_heaps_new(const char *procfs);
void go_heaps_free(struct go_heaps *heaps);

/*
 * Takes the first reading of a process that maps the byte at offset 0 of that file at `base`. Fails
 * with -EINVAL at the limit, and with -EACCES if the daemon may not.
 */
int go_heaps_add(struct go_heaps *heaps, uint32_t pid, const struct worker_file *file,
		 const struct go_heap_layout *layout, uint64_t base, struct error *err);

/* How many can be read. */
unsigned int go_heaps_count(const struct go_heaps *heaps);
/* Appends a sentence for each kind of process that it has met. */
void go_heaps_describe(const struct go_heaps *heaps, bool is_inuse, GString *out);

/*
 * Reads them again, and appends samples of what they hold, or else of what they have allocated
 * since. Those have no type, and of a process's labels only its pid.
 */
void go_heaps_sample(struct go_heaps *heaps, struct worker *worker, bool is_inuse, GArray *samples);
