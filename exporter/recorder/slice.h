/* The samples between two cuts, while they wait for their tables and names. */
#pragma once

#include "exporter/recorder/tally.h"
#include "exporter/stacks/stacks.h"

struct slice {
	uint64_t serial;
	struct span span;
	bool ends_window;
	int64_t cut_ns, deadline_ns; /* monotonic */
	GArray *samples;	     /* struct raw_sample */
	guint n_ready;		     /* so many of the first need not be asked again */
	uint64_t lost[SAMPLE_TYPES];
};

void slice_free(struct slice *slice);

/* The result borrows from the arguments. */
struct sample slice_sample(const struct raw_sample *raw, struct stack *stack);

/* Whether nothing more is worth waiting for. */
bool slice_is_ready(struct slice *slice, struct stacks *stacks);

/* Adds the allocations or else the other samples, with the stacks as far as they are known. */
void slice_add_to(const struct slice *slice, struct stacks *stacks, bool allocations,
		  struct tally *tally);

/* The longest wait of one of its samples. The caller clears it. */
struct event slice_stall(const struct slice *slice, const struct raw_sample *raw,
			 struct stack *stack);
