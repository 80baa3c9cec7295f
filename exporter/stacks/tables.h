/*
 * Puts files' unwind tables in the kernel, and takes them out.
 *
 * Each call that changes the map of tables waits out an RCU grace period, so the changes go in
 * batches, on a thread of their own. A table that is in the kernel needs no descriptor: the daemon
 * reads it through a mapping, which takes the place of its copy on the heap.
 */
#pragma once

#include "exporter/stacks/files.h"

struct tables;

struct tables *tables_new(struct probes *probes, int wake_fd);
void tables_free(struct tables *tables);

/* Gives a file its table, which the daemon can read at once, and the probes soon. */
void tables_add(struct tables *tables, struct file *file, GBytes *table);
void tables_remove(struct tables *tables, struct file *file);

/* Takes in the batch that has ended, and starts the next. */
void tables_progress(struct tables *tables);

/* The memory that they take in the kernel. */
size_t tables_bytes(const struct tables *tables);

/* For the file's last reference. */
void table_clear(struct file *file);
