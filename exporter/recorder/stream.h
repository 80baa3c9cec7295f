/*
 * The stream of samples, cut into slices.
 *
 * A cut is made at the end of each window, and wherever a request begins or ends. A slice then
 * waits until its stacks have been walked and named, or for as long as it may. In order, each is
 * added to the window in progress and to the readers that cover it.
 *
 * Apart from the functions that say otherwise, all of this belongs to the recorder's thread.
 */
#pragma once

#include "exporter/recorder/recorder.h"
#include "exporter/recorder/tally.h"
#include "exporter/sources/sampling.h"
#include "exporter/stacks/stacks.h"

struct stream;

struct stream *stream_new(const struct recorder_options *options, struct stacks *stacks);
void stream_free(struct stream *stream);

/* Before the stream begins. */
void stream_add_source(struct stream *stream, const struct sample_source *source);
/* NULL if it cannot be had. Safe from any thread, once the sources have been added. */
const char *stream_type_name(const struct stream *stream, enum sample_type type);

/* Begins a window. */
void stream_begin(struct stream *stream, int64_t wall_ns);
void stream_cut(struct stream *stream, int64_t wall_ns, bool ends_window);

/* Samples at least this often, and never less often than --profile.frequency. */
void stream_set_frequency(struct stream *stream, unsigned int hz);

/* Someone who wants some slices as a window. Its owner sets the first two and takes `result`. */
struct reader {
	unsigned int hz;
	bool allocations; /* it wants those, in place of the other types */
	struct window *result;

	struct tally *tally; /* NULL for one that reads the window in progress */
	uint64_t first_slice, last_slice;
	int64_t end_wall_ns, deadline_ns;
};

/* Reads from the last cut on, or else from the start of the window in progress. */
void stream_add_reader(struct stream *stream, struct reader *reader, bool from_last_cut);
/* Reads up to the last cut. At the deadline it gets the stacks as far as they are known. */
void stream_end_reader(struct stream *stream, struct reader *reader, int64_t deadline_ns);
void stream_remove_reader(struct stream *stream, struct reader *reader);

/* Gives the slices that have been cut only as long as a stop can wait. */
void stream_hurry(struct stream *stream);

/*
 * Passes on the slices that are done. Returns when the next must be, or INT64_MAX if there is none.
 */
int64_t stream_advance(struct stream *stream, int64_t now_ns);

enum stack_quality {
	STACK_COMPLETE,
	STACK_TRUNCATED,
	STACK_BROKEN,
	STACK_QUALITIES,
};

struct stream_counters {
	uint64_t samples[SAMPLE_TYPES][STACK_QUALITIES];
	uint64_t lost[SAMPLE_TYPES][LOSS_CAUSES];
	uint64_t limits[LIMITS];
	struct file_cache_usage files;
	uint64_t probe_bytes; /* of maps and programs, without the tables; 0 before the first cut */
};

/* Safe from any thread. */
struct stream_counters stream_counters(struct stream *stream);
