/*
 * Puts files' unwind tables in the kernel, and takes them out.
 *
 * Each call that changes the map of tables waits out an RCU grace period, so the changes go in
 * batches, on a thread of their own. A table that is in the kernel needs no descriptor: the daemon
 * reads it through a mapping, which takes the place of its copy on the heap.
 */
#pragma once

#include "exporter/stacks/file_cache.h"

struct table_uploader;

struct table_uploader *table_uploader_new(struct probes *probes, int wake_fd);
void table_uploader_free(struct table_uploader *tables);

/* Gives a file its table, which the daemon can read at once, and the probes soon. */
void table_uploader_add(struct table_uploader *tables, struct file *file, GBytes *table);
void table_uploader_remove(struct table_uploader *tables, struct file *file);

/* Takes in the batch that has ended, and starts the next. */
void table_uploader_progress(struct table_uploader *tables);

/* The memory that they take in the kernel. */
size_t table_uploader_bytes(const struct table_uploader *tables);

/* For the file's last reference. */
void table_clear(struct file *file);
