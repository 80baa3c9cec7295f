/*
 * Puts files' unwind tables in the kernel, and takes them out.
 *
 * Each call that changes the map of tables waits out an RCU grace period, so the changes go in
 * batches, on a thread of their own. A table that is in the kernel needs no descriptor: the daemon
 * reads it through a mapping, which takes the place of its copy on the heap.
 */
#pragma once

#include "exporter/probes/probes.h"
#include "exporter/stacks/file.h"

struct table_uploader;

struct table_uploader *table_uploader_new(struct probes *probes,
					  const struct work_queue_options *queues);
void table_uploader_free(struct table_uploader *tables);

/* These two only queue the change. */
void table_uploader_add(struct table_uploader *tables, struct file *file);
void table_uploader_remove(struct table_uploader *tables, uint64_t key);

/* Finishes the batch that has run, and starts the next. */
void table_uploader_progress(struct table_uploader *tables);
