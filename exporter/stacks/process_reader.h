/*
 * The recorder's calls into a process's directory in /proc. Each takes a lock that the process can
 * hold, or a page that it can keep from coming, so each is made on a work queue and can be given
 * up.
 */
#pragma once

#include <glib.h>

#include "exporter/stacks/mapped_file.h"
#include "exporter/worker/work_queue.h"

struct process_reader;

struct process_reader *process_reader_new(int procfs_fd, const struct work_queue_options *queues);
/* Returns false if a call is stuck, and is left behind. */
bool process_reader_free(struct process_reader *reader);

/* Calls mapped_file_pin(). False if the process's cgroup is holding such calls up. */
bool process_reader_pin_file(struct process_reader *reader, uint64_t cgroup_id,
			     struct mapped_file *source);

/* Appends to `pages` up to `count` of `struct record_copy_page`, and returns how many. */
size_t process_reader_read_pages(struct process_reader *reader, const struct thread_state *thread,
				 uint64_t address, size_t count, GArray *pages);
