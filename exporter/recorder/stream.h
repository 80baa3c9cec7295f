/*
 * The stream of samples, cut into slices.
 *
 * The recorder makes a cut at the end of each window, and wherever a request begins or ends. Each
 * slice then waits until its stacks are unwound and symbolized, or until its deadline. In order,
 * the slices are added to the window in progress and to the readers that cover them.
 *
 * The stream reads no clock. It belongs to the recorder's thread, except for stream_counters().
 */
#pragma once

#include "exporter/base/clock.h"
#include "exporter/recorder/input.h"
#include "exporter/recorder/sink.h"
#include "exporter/recorder/tally.h"
#include "exporter/recorder/window_clock.h"
#include "exporter/sources/source_set.h"

/* How long a slice waits for unwind tables and symbols, and how long once the daemon is stopping.
 */
#define SLICE_TIMEOUT_NS (10 * NS_PER_SECOND)
#define SLICE_STOP_TIMEOUT_NS (2 * NS_PER_SECOND)

struct stream_options {
	struct source_set *sources; /* started */
	struct sink_set *sinks;
	struct input input;
	unsigned int hz; /* --profile.frequency */
};

struct stream;

struct stream *stream_new(const struct stream_options *options);
void stream_free(struct stream *stream);

/* Begins a window. */
void stream_begin(struct stream *stream, int64_t wall_ns);
void stream_cut(struct stream *stream, struct moment at, bool ends_window);

/* Samples at least this often, and never less often than --profile.frequency. */
void stream_set_frequency(struct stream *stream, unsigned int hz);

/* A request for a run of slices, as one window. The caller sets the first two fields. */
struct reader {
	unsigned int hz;
	/* The on-request type that it reads, or NULL for all the types that are always on. */
	const struct recorded_type *only;
	struct window *result; /* the caller takes this reference */

	struct tally *tally; /* NULL for one that reads the window in progress */
	uint64_t first_slice, last_slice;
	int64_t end_wall_ns, deadline_ns;
};

/* Reads from the last cut on, or else from the start of the window in progress. */
void stream_add_reader(struct stream *stream, struct reader *reader, bool from_last_cut);
/* Reads up to the last cut. At the deadline it gets the stacks as far as they are known. */
void stream_end_reader(struct stream *stream, struct reader *reader, int64_t deadline_ns);
void stream_remove_reader(struct stream *stream, struct reader *reader);

/* Gives the waiting slices at most SLICE_STOP_TIMEOUT_NS from now. */
void stream_shorten_deadlines(struct stream *stream, int64_t now_ns);

/*
 * Passes on the slices that are ready or overdue, and answers readers. Returns the next deadline,
 * or INT64_MAX if no slice is waiting.
 */
int64_t stream_advance(struct stream *stream, int64_t now_ns);

enum stack_quality {
	STACK_COMPLETE,
	STACK_TRUNCATED,
	STACK_BROKEN,
	STACK_QUALITIES,
};

struct stream_counters {
	/* By the type's id. */
	uint64_t samples[SAMPLE_TYPES][STACK_QUALITIES];
	uint64_t lost[SAMPLE_TYPES][LOSS_CAUSES];
	uint64_t limits[LIMITS];
	struct input_usage usage; /* zero until the first slice has been passed on */
};

/* Safe from any thread. */
struct stream_counters stream_counters(struct stream *stream);
