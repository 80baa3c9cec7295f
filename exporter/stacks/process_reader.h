/*
 * Reads a process's memory and pins its files, through /proc. The process can block either for
 * ever, by holding its mmap lock or by never supplying a page. So each call runs on a work queue,
 * and the recorder gives up on it after 2 s.
 */
#pragma once

#include <glib.h>

#include "bpf/shared/interpreter.h"
#include "exporter/runtimes/runtime.h"
#include "exporter/stacks/mapped_file.h"
#include "exporter/worker/work_queue.h"

struct process_reader;

struct process_reader *process_reader_new(int procfs_fd, const struct work_queue_options *queues);
/* Returns false if a call is stuck, and is left behind. */
bool process_reader_free(struct process_reader *reader);

/* Calls mapped_file_pin(). Returns false if that took too long, or the cgroup is held up. */
bool process_reader_pin_file(struct process_reader *reader, uint64_t cgroup_id,
			     struct mapped_file *mapped);

/* Maps our ids of the threads that its runtime lists to each `struct runtime_thread`; or NULL. */
GHashTable *process_reader_list_threads(struct process_reader *reader,
					const struct process_ref *ref,
					const struct jit_layout *layout);

/* Calls runtimes_list_lines(). Returns false if that took too long, or the cgroup is held up. */
bool process_reader_list_lines(struct process_reader *reader, const struct process_ref *ref,
			       const struct jit_layout *layout, const struct script_ref *script,
			       GArray **ret);

/* Appends to `pages` up to `count` of `struct record_copy_page`, and returns how many. */
size_t process_reader_read_pages(struct process_reader *reader, const struct thread_state *thread,
				 uint64_t address, size_t count, GArray *pages);
