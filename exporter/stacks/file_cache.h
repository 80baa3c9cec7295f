/*
 * The cache of the files that sampled stacks run through, each with its unwind table. One entry
 * serves every process that maps the file, and outlasts them all: only its pin (file_pins.h) ties
 * it to one process. All of this belongs to the recorder's thread.
 */
#pragma once

#include "exporter/stacks/file.h"
#include "exporter/stacks/file_load.h"

struct file_cache_options {
	struct file_probes *probes;
	struct file_pins *pins;
	const struct worker_options *workers;
	const struct work_queue_options *queues; /* the cache uses their clock too */
	file_loader *load;

	/* No file is added at either limit. Above a quarter of either, only files in use stay. */
	unsigned int max_files;
	size_t max_table_bytes;
};

struct file_cache;

struct file_cache *file_cache_new(const struct file_cache_options *options);
/* Ends the jobs for tables and symbols. Returns false if one is stuck, and is left behind. */
bool file_cache_stop(struct file_cache *cache);
void file_cache_free(struct file_cache *cache);

/* The queue for the symbolizer's jobs. Their `subject` must be the file. */
struct work_queue *file_cache_symbol_queue(const struct file_cache *cache);

/* Both can return NULL. An evicted file keeps its id for as long as its samples can be pending. */
struct file *file_cache_by_key(const struct file_cache *cache, uint64_t key);
struct file *file_cache_by_id(const struct file_cache *cache, uint32_t id);

/* Whether any file has coroutines that we can read. */
bool file_cache_has_coroutines(const struct file_cache *cache);

/* Whether the file is worth waiting for: it is loading, and has not taken too long. */
bool file_cache_expects(const struct file_cache *cache, uint64_t key);

/*
 * Starts to load a file that `thread` has mapped, unless it is cached or there is no room. If the
 * file wants a user, the thread becomes its user.
 */
void file_cache_request(struct file_cache *cache, const struct mapping *mapping,
			const struct thread_state *thread);
void file_cache_take_user(struct file_cache *cache, const struct record_file_user *record);

/* Notes that a sample ran through these files, which keeps them from being evicted. */
void file_cache_mark_used(struct file_cache *cache, const uint32_t *ids, size_t n_ids,
			  int64_t now_ns);

/* Finishes the jobs that have run, and returns whether any load has ended. */
bool file_cache_progress(struct file_cache *cache);
bool file_cache_is_loading(const struct file_cache *cache);

/*
 * Call it once a second, after the ring buffer has been read. It releases the files whose users
 * have gone, and evicts those whose failed load is due for a retry.
 */
void file_cache_tick(struct file_cache *cache, int64_t now_ns);

/* Evicts the files that are idle or beyond the limits. */
void file_cache_sweep(struct file_cache *cache, int64_t now_ns);

struct file_cache_usage {
	uint64_t files;
	uint64_t table_bytes;
	uint64_t forgotten; /* how many ids have expired since the start */
};

struct file_cache_usage file_cache_usage(const struct file_cache *cache);
