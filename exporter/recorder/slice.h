/* The samples between two cuts, while their stacks are still being unwound and symbolized. */
#pragma once

#include "exporter/recorder/input.h"
#include "exporter/sources/source_set.h"

struct slice {
	uint64_t serial;
	struct cut cut;	     /* which ended it */
	int64_t deadline_ns; /* monotonic; after this it is used as it stands */
	GArray *samples;     /* struct raw_sample */
	guint n_ready;	     /* this many of the first samples are known to be ready */
	uint64_t lost[SAMPLE_TYPES];
};

void slice_free(struct slice *slice);

/* Whether all its stacks are as complete as they will get. */
bool slice_is_ready(struct slice *slice, const struct input *input);

/* Returns the samples and events of one type, with the stacks as far as they are known. */
struct window *slice_digest(const struct slice *slice, const struct input *input,
			    const struct recorded_type *type, bool is_final);
