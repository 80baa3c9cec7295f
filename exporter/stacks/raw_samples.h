/*
 * The samples gathered since the last cut. They have labels, but their stacks may not be symbolized
 * yet.
 */
#pragma once

#include "exporter/model/event.h"
#include "exporter/probes/cgroup_paths.h"
#include "exporter/stacks/runtime_threads.h"
#include "exporter/stacks/thread_contexts.h"
#include "exporter/stacks/timeline.h"
#include "exporter/stacks/trace_cache.h"

struct raw_sample {
	const char *type; /* as in a sample */
	struct origin origin;
	struct labels *labels;
	struct trace *trace; /* NULL for off-CPU time for which no stack was taken */
	struct count count;

	/* These describe `count.longest`, and may be NULL. */
	struct labels *holder;
	GArray *during; /* struct raw_sample: the thread's CPU samples in that time */
};

struct raw_samples;

struct raw_samples *raw_samples_new(struct probes *probes, struct cgroup_paths *cgroups,
				    struct runtime_threads *threads,
				    struct thread_contexts *contexts);
void raw_samples_free(struct raw_samples *samples);

/* Where the labels that programs set are looked up. */
struct program_labels *raw_samples_own_labels(struct raw_samples *samples);

/* Takes a reference to the trace, if any. Beyond the limit, the sample is counted as lost. */
void raw_samples_add(struct raw_samples *samples, const struct origin *origin, struct trace *trace,
		     const struct count *count);

/* Returns a reference. */
struct labels *raw_samples_labels(struct raw_samples *samples, struct origin origin);

/*
 * These two add the probes' recent samples to the timeline. Between them the caller reads the ring
 * buffer, which has the stacks of all that were marked.
 */
void raw_samples_mark_recent(struct raw_samples *samples);
void raw_samples_take_recent(struct raw_samples *samples, struct trace_cache *traces,
			     int64_t now_ns);
const GArray *raw_samples_timeline(const struct raw_samples *samples);

/* Fills in `during` for the samples that ask for it. */
void raw_samples_add_during(struct raw_samples *samples);

/* Returns the `struct raw_sample`s that were added since the last call. */
GArray *raw_samples_take(struct raw_samples *samples);
