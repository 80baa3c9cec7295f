/*
 * Uploads files' unwind tables to the kernel, and removes them.
 *
 * Each call that changes the map of tables waits for an RCU grace period, so the changes are made
 * in batches, on a thread of their own. An uploaded table needs no descriptor: the daemon reads it
 * through a mapping, which replaces the copy on the heap.
 */
#pragma once

#include "exporter/probes/probes.h"
#include "exporter/stacks/file.h"

struct table_uploader;

struct table_uploader *table_uploader_new(struct probes *probes,
					  const struct work_queue_options *queues);
void table_uploader_free(struct table_uploader *uploader);

/* These two only queue the change. */
void table_uploader_add(struct table_uploader *uploader, struct file *file);
void table_uploader_remove(struct table_uploader *uploader, uint64_t key);

/* Finishes the batch that has run, and starts the next. */
void table_uploader_progress(struct table_uploader *uploader);
