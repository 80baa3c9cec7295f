/* The last minute's samples of the clock and of page faults, one by one and with their times. */
#pragma once

#include "exporter/model/labels.h"
#include "exporter/stacks/trace.h"

struct timed_sample {
	uint64_t time_ns; /* monotonic */
	uint64_t value;
	const char *type; /* as in a sample */
	struct labels *labels;
	struct trace *trace;
	uint32_t tid, cpu;
	bool is_tick; /* of the clock, so that its value is a time */
};

/* An array of `struct timed_sample`, the oldest first, which owns their references. */
GArray *timeline_new(void);

/* Puts those from index `first_new` on in order, and drops the oldest beyond `max_samples`. */
void timeline_settle(GArray *timeline, guint first_new, guint max_samples);

struct timeline_range {
	const struct timed_sample *first, *end;
};

struct timeline_range timeline_between(const GArray *timeline, uint64_t from_ns, uint64_t to_ns);
