/* An entry of the file cache: a program or a library that sampled stacks run through. */
#pragma once

#include "exporter/runtimes/coroutines.h"
#include "exporter/stacks/file_pins.h"

enum file_state {
	FILE_LOADING,
	FILE_READY,  /* it has an unwind table, which is empty if the file could not be read */
	FILE_MISSED, /* it could not be opened; the next sample in it tries again */
};

/* When to retry something that failed. The pause is 1 s, and doubles with each failure in a row. */
struct backoff {
	unsigned int failures;
	int64_t until_ns;
};

#define BACKOFF_MAX_DOUBLINGS 8

void backoff_fail(struct backoff *backoff, int64_t now_ns);

struct file {
	uint32_t id; /* never used again */
	uint64_t key;
	char *path; /* as its first user saw it */
	enum file_state state;
	int64_t requested_ns, used_ns;
	int64_t evicted_ns;	      /* or 0 */
	unsigned int misses;	      /* failures to open it */
	struct backoff table_backoff; /* has a time only while a failure has left the table empty */
	struct backoff symbols_backoff;

	/* file_users.c manages these. */
	struct file_pin *pin;
	bool wants_user;	  /* its user has gone, or is in a cgroup that is held up */
	int64_t unused_ns;	  /* when its user was found to have gone, or 0 */
	uint64_t stuck_cgroup_id; /* the cgroup that is held up, or 0 */
	uint32_t offered_tid;	  /* the thread that was last tried as its user */

	/* These do not change once the file is ready, but the table can move. */
	struct interpreter interpreter;	  /* zeroed in most files */
	struct coroutine_file coroutines; /* the same */
	const union unwind_block *table;
	size_t table_bytes;
	bool table_is_mapped;
};

struct file *file_ref(struct file *file);
void file_unref(struct file *file);

/* Returns NULL unless the file is ready. The table is valid until the next stacks_progress(). */
const union unwind_block *file_table(struct file *file);

/* Takes over `table`. */
void file_set_table(struct file *file, GBytes *table);
/* Replaces the table on the heap with a mapping of the kernel's copy, which the file then owns. */
void file_set_mapped_table(struct file *file, const void *mapping);
