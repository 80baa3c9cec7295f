/* Loads and reads the off-CPU probes in the scheduler (bpf/offcpu/offcpu.bpf.c). */
#pragma once

#include <glib.h>

#include "bpf/offcpu/offcpu.h"
#include "exporter/sources/source.h"

struct scheduler_probes;

/* Their samples will have the type `type_id`. */
int scheduler_probes_new(struct source_context *context, unsigned int type_id,
			 struct scheduler_probes **ret, struct error *err);
void scheduler_probes_free(struct scheduler_probes *probes);

/* Why the probes cannot take stacks, with the remedy, or NULL if they can. */
const char *scheduler_probes_stack_problem(const struct scheduler_probes *probes);

/* Only for probes that can take stacks. They take none before the first call. */
void scheduler_probes_take_stacks(struct scheduler_probes *probes);
/* Whether that has been called. Safe from any thread. */
bool scheduler_probes_has_stacks(const struct scheduler_probes *probes);
/* `flags` are the site's SITE_ flags. */
void scheduler_probes_set_verdict(struct scheduler_probes *probes, uint32_t site,
				  unsigned int flags);
/* Adds the waits in progress, and the time that got no stack, to the samples that the cut will
 * take. */
void scheduler_probes_sweep(struct scheduler_probes *probes, const struct cut *cut);
/* After a sweep: returns a table for evidence_set_open_threads(). */
GHashTable *scheduler_probes_read_open_threads(struct scheduler_probes *probes);
/* Returns the recent `struct disk_write`s. */
GArray *scheduler_probes_read_disk_writes(struct scheduler_probes *probes);
/* Adjusts the budget for stacks, given that `n_stacks` were taken in `span`. */
void scheduler_probes_fit_budget(struct scheduler_probes *probes, uint64_t n_stacks,
				 struct span span);

/* The CPU time that they have spent in timing waits. Safe from any thread. */
uint64_t scheduler_probes_cpu_ns(const struct scheduler_probes *probes);

/* These return 0 or a negative errno. */
typedef void ended_callback(void *context, uint64_t key, const struct cgroup_waits *waits);
int scheduler_probes_read_ended(struct scheduler_probes *probes, ended_callback *callback,
				void *context);

typedef void open_callback(void *context, const struct open_wait *wait);
int scheduler_probes_read_open(struct scheduler_probes *probes, open_callback *callback,
			       void *context);
