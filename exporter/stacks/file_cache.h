/*
 * The files that sampled stacks run through, each with its unwind table in the kernel. One entry
 * serves every process that maps the file, and outlasts them: only its hold (holds.h) ties it to
 * one of them. All of this belongs to the recorder's thread.
 */
#pragma once

#include "exporter/stacks/file_pins.h"
#include "exporter/worker/work_queue.h"

enum file_state {
	FILE_LOADING,
	FILE_READY,  /* it has a table, though an empty one if it could not be read */
	FILE_MISSED, /* it could not be opened; a later sample will bring another chance */
};

/* When to try again what has failed. The pause doubles with each failure in a row. */
struct backoff {
	unsigned int failures;
	int64_t until_ns;
};

void backoff_fail(struct backoff *backoff);

struct file {
	uint32_t id; /* never used again */
	uint64_t key;
	char *path; /* as its first user saw it */
	enum file_state state;
	int64_t requested_ns, used_ns;
	int64_t evicted_ns; /* or 0 */
	unsigned int misses;
	struct backoff table_backoff; /* has a time only while the table is empty for a failure */
	struct backoff names_backoff;

	struct file_pin *pin;
	bool wants_user;	  /* its user has gone, or is in a cgroup that is held up */
	uint64_t stuck_cgroup_id; /* in the second case */
	int64_t unused_ns;	  /* in the first: when that was found */
	uint32_t offered_tid;	  /* the thread that was last tried as its user */

	/* These do not change once the file is ready, but the table can move. */
	struct interpreter interpreter; /* zeroed in most files */
	const union unwind_block *table;
	size_t table_bytes;
	bool table_is_mapped;
};

struct file *file_ref(struct file *file);
void file_unref(struct file *file);

/* Whether it is loading, and has not taken too long. `file` can be NULL. */
bool file_is_coming(const struct file *file);

/* The table of a file that is ready, or NULL. Valid until the next file_cache_progress(). */
const union unwind_block *file_table(struct file *file);

struct file_cache;

struct file_cache *file_cache_new(struct probes *probes, struct file_pins *pins,
				  const struct worker_options *options, int wake_fd);
/* Ends the jobs for tables and names. Returns false if one is stuck, and is left behind. */
bool file_cache_stop(struct file_cache *files);
void file_cache_free(struct file_cache *files);

/* For the jobs that look up names. Their `subject` is the file. */
struct work_queue *file_cache_symbol_queue(const struct file_cache *files);

/* NULL if there is none. An evicted file keeps its id while samples can be on their way. */
struct file *file_cache_by_key(const struct file_cache *files, uint64_t key);
struct file *file_cache_by_id(const struct file_cache *files, uint32_t id);

/*
 * Starts to load a file that `thread` has mapped, unless that has been done or there is no room. If
 * the file wants a user, the thread becomes that.
 */
void file_cache_request(struct file_cache *files, const struct mapping *mapping,
			const struct thread_state *thread);
void file_cache_take_user(struct file_cache *files, const struct record_file_user *record);

/* Returns whether any file has finished loading. */
bool file_cache_progress(struct file_cache *files);
bool file_cache_is_loading(const struct file_cache *files);

/*
 * Once a second, after the ring buffer has been read: lets go of the files whose users have gone,
 * and gives those that failed another chance.
 */
void file_cache_tick(struct file_cache *files, int64_t now_ns);

/* Evicts the files that are idle or beyond the limits. Those in use must have `used_ns` set. */
void file_cache_sweep(struct file_cache *files, int64_t now_ns);

struct file_cache_usage {
	uint64_t files;
	uint64_t table_bytes;
	uint64_t forgotten; /* since the start: those whose ids mean nothing any more */
};

struct file_cache_usage file_cache_usage(const struct file_cache *files);
