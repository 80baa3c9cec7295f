/*
 * The samples gathered since the last cut. They have labels, but their stacks may not be symbolized
 * yet.
 */
#pragma once

#include "exporter/model/event.h"
#include "exporter/probes/cgroup_paths.h"
#include "exporter/stacks/trace.h"

struct raw_sample {
	const char *type; /* as in a sample */
	uint32_t cpu;
	struct labels *labels;
	struct trace *trace;
	struct count count;
	struct labels *holder; /* of `count.longest`, or NULL */
};

struct raw_samples;

struct raw_samples *raw_samples_new(struct probes *probes, struct cgroup_paths *cgroups);
void raw_samples_free(struct raw_samples *samples);

/*
 * Takes a reference to the trace. If that is NULL, or at the limit, the sample is counted as lost.
 */
void raw_samples_add(struct raw_samples *samples, const struct origin *origin, struct trace *trace,
		     const struct count *count);

/* Returns the `struct raw_sample`s that were added since the last call. */
GArray *raw_samples_take(struct raw_samples *samples);
