/* What the search for a cause draws on, and the parts from which it builds one. */
#pragma once

#include "exporter/model/event.h"
#include "exporter/sources/offcpu/causes/evidence.h"
#include "exporter/sources/offcpu/verdicts/behaviour.h"
#include "exporter/sources/offcpu/verdicts/rules.h"
#include "exporter/stacks/timeline.h"

#define MAX_CAUSES 8

/* One entry of the probes' map of writers. */
struct disk_write {
	struct writer_key key;
	struct writer writer;
};

/* What only the running daemon can supply. */
struct cause_tools {
	struct evidence *evidence;
	const GArray *timeline;
	const char *cpu_type, *offcpu_type; /* as in a sample */
	/* These return references. */
	struct stack *(*symbolize)(void *context, struct trace *trace);
	struct labels *(*labels)(void *context, const struct origin *origin);
	GArray *(*disk_writes)(void *context);
	void *context;
};

/* It lasts for the digest of one slice. */
struct inquiry {
	const struct cause_tools *tools;
	struct rules *rules;
	struct behaviour *behaviour;
	struct stack *unsampled;
	int64_t wall_offset_ns; /* what turns a monotonic time into one on the wall clock */
	GArray *disk_writes;	/* read when first needed; the inquiry's owner frees it */
};

/* A stretch of monotonic time, and how much of a stall it accounts for. */
struct stretch {
	uint64_t from_ns, to_ns;
	uint64_t weight_ns;
};

static inline uint64_t stretch_ns(struct stretch stretch)
{
	return stretch.to_ns > stretch.from_ns ? stretch.to_ns - stretch.from_ns : 0;
}

/* A cause with no labels or samples yet. */
struct event cause_new(const struct inquiry *inquiry, struct stretch stretch);

/* The labels of a thread, or for one outside the targets only those of its process. */
struct labels *inquiry_thread_labels(const struct inquiry *inquiry, const struct origin *origin,
				     bool is_target);

/* Adds to a like sample if there is one. Takes its own references. */
void samples_add(GArray *samples, const struct sample *sample);
/* Adds a sample of the timeline, with a value of `value_ns`. */
void samples_add_timed(GArray *samples, const struct inquiry *inquiry,
		       const struct timed_sample *timed, uint64_t value_ns, bool is_stand_in);
/* Keeps the `max_samples` largest, and scales them to add up to `total_ns`. */
void samples_fit(GArray *samples, guint max_samples, uint64_t total_ns);

/* The innermost of the program's own functions in which most of `samples` are. Free it. */
char *samples_function(const struct inquiry *inquiry, const GArray *samples);

/*
 * Returns a reference to the stack of a thread's spell, which may be FRAME_UNSAMPLED. It is a
 * stand-in if it was taken of another wait at that site.
 */
struct stack *inquiry_spell_stack(const struct inquiry *inquiry, const struct origin *thread,
				  const struct spell *spell, bool *ret_is_stand_in);
