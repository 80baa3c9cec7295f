/*
 * The files that sampled stacks run through, each with its unwind table in the kernel. One entry
 * serves every process that maps the file. All of this belongs to the recorder's thread.
 */
#pragma once

#include "exporter/stacks/probes.h"
#include "exporter/stacks/reach.h"
#include "exporter/worker/worker.h"

enum file_state {
	FILE_LOADING,
	FILE_READY,  /* it has a table, though an empty one if it could not be read */
	FILE_MISSED, /* it could not be opened; a later sample will bring another chance */
};

struct file {
	uint32_t id; /* never used again */
	enum file_state state;
	/*
	 * Does not change once the file is ready. The descriptor is -1 if it could not be opened.
	 */
	struct worker_file opened;

	uint64_t cgroup_id; /* of the process through which it was opened */

	int64_t requested_ns, used_ns;
	int64_t failed_ns;	 /* when it was given an empty table, or 0 */
	int64_t names_failed_ns; /* when looking up its names last failed, or 0 */
	unsigned int misses;

	struct interpreter interpreter; /* of kind INTERPRETER_NONE in most */

	int table_fd;
	size_t table_bytes;
	const union unwind_block *table; /* while it is mapped */
};

struct file *file_ref(struct file *file);
void file_unref(struct file *file);

/* Whether it is loading, and has not taken too long. `file` can be NULL. */
bool file_is_coming(const struct file *file);

/* The table of a file that is ready, or NULL. Valid until the next sweep. */
const union unwind_block *file_table(struct file *file);

struct files;

struct files *files_new(struct probes *probes, struct reach *reach,
			const struct worker_options *options, int wake_fd);
void files_free(struct files *files);

/* NULL if there is none. */
struct file *files_by_key(const struct files *files, uint64_t key);
struct file *files_by_id(const struct files *files, uint32_t id);

/* Starts to load a file that `thread` has mapped, unless that has been done or there is no room. */
void files_request(struct files *files, const struct mapping *mapping,
		   const struct thread_state *thread);

/* Returns whether any file has finished loading. */
bool files_progress(struct files *files);

/* Evicts the files that are idle or beyond the limits. Those in use must have `used_ns` set. */
void files_sweep(struct files *files, int64_t now_ns);

struct files_usage {
	uint64_t files;
	uint64_t table_bytes;
	uint64_t evicted; /* since the start */
};

struct files_usage files_usage(const struct files *files);
