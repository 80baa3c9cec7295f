/* The sources of one daemon, and the BPF maps that they share. The recorder drives them. */
#pragma once

#include "exporter/sources/source.h"

struct source_set;

/* Touches nothing in the kernel until a source opens. Both arguments must outlive the result. */
struct source_set *source_set_new(const struct source *const *table,
				  const struct collector_host *host);
/* Call it once the collectors have closed. */
void source_set_free(struct source_set *set);

/* The context of the source that has a collector of this name, or NULL. */
struct source_context *source_set_find(struct source_set *set, const char *collector);
/* Opens the source whose context is `data`. Only one source may be opening at a time. */
int source_open(void *data, void **ret_state, struct error *err);

/* Opens the sources that have no collector. Call it once, after the others have opened. */
void source_set_start(struct source_set *set);

/* NULL if no source has loaded the shared maps. */
struct stacks *source_set_stacks(const struct source_set *set);
/* The eventfd that is raised when stacks_progress() has work. */
int source_set_wake_fd(const struct source_set *set);

/* The rest are for a set that has started. */

struct recorded_type {
	struct profile_type profile; /* its name is interned */
	unsigned int id;	     /* below SAMPLE_TYPES */
	const struct source *source;
	void *state; /* the source's */
};

/* In the order of profile_type_compare(). Ends with NULL. Safe from any thread, as is the next. */
const struct recorded_type *const *source_set_types(const struct source_set *set);
/* The type that has this id, which source_add_type() must have returned. */
const struct recorded_type *source_set_type(const struct source_set *set, unsigned int id);

/* Each calls the hook of that name on every source that has it. */
void source_set_set_frequency(struct source_set *set, unsigned int hz);
void source_set_progress(struct source_set *set, int64_t monotonic_ns);
void source_set_before_cut(struct source_set *set, const struct cut *cut);
/* See pod_labels.h. */
void source_set_name_pods(const struct source_set *set, struct window *window);
void source_set_end_window(struct source_set *set, const struct window *window);

typedef void overhead_callback(void *context, const char *name, uint64_t cpu_ns);

/* Reports the `overhead_ns` of each open source that has one. Safe from any thread. */
void source_set_read_overheads(const struct source_set *set, overhead_callback *callback,
			       void *context);
