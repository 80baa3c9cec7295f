/*
 * type=blame: divides the time that threads lost in the middle of work among the stacks that they
 * lost it to. Each site's total is exact. Its long waits go to their own causes, and the rest to
 * the samples that were credited to the site (bpf/offcpu/wait_credit.bpf.h).
 *
 * Every victim with every stack would flood the history, so a site gets a few evenly spaced draws.
 */
#pragma once

#include "exporter/sources/offcpu/causes/finding.h"
#include "exporter/sources/source.h"

/* The one frame of time whose cause has no stack. */
#define FRAME_UNKNOWN_CAUSE "[unknown]"
#define FRAME_REMOTE_CAUSE "[remote]"

/* One count of time that was not idle. */
struct lost_time {
	const struct raw_sample *raw;
	struct labels *labels;
	enum wait_reason reason;
};

struct blame;

/* `type` is its name, as in a sample. */
struct blame *blame_new(const char *type);
void blame_free(struct blame *blame);
DEFINE_AUTO(struct blame, blame_free)

/* Appends to `samples` the blame for one slice's `struct lost_time`s. */
void blame_divide(struct blame *blame, struct inquiry *inquiry, const GArray *lost,
		  const struct digest *digest, GArray *samples);
