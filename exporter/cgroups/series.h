/*
 * Turns the counts that probes keep by cgroup id into series. A selected cgroup (selector.h) gets
 * its own. The growth of the others is added to "[overflow]", or to "[outside]" if they are not
 * below the daemon's root. Those sums do not fall when a cgroup is removed.
 */
#pragma once

#include "exporter/cgroups/selector.h"

/* The id under which probes count the cgroups for which their map has no room. */
#define CGROUP_SERIES_OVERFLOW 0

struct cgroup_series;

/* Returns the label that the probes know for an id, or NULL. The caller frees it. */
typedef char *cgroup_label_lookup(const void *context, uint64_t id);

/* The counts of a cgroup are a struct of 64-bit words. */
struct cgroup_series *cgroup_series_new(struct cgroup_selector *selector, size_t counts_bytes,
					cgroup_label_lookup *lookup, const void *lookup_context);
void cgroup_series_free(struct cgroup_series *series);

/* How many entries the probes' map needs. */
unsigned int cgroup_series_map_size(const struct cgroup_selector *selector);

/* The counts as the last reading left them, or zeros, for the caller to bring up to date. */
void *cgroup_series_update(struct cgroup_series *series, uint64_t id);
/* NULL unless this reading has updated them. */
void *cgroup_series_find(struct cgroup_series *series, uint64_t id);

/* `own` is false for the sum of several cgroups, which has no profile to link to. */
typedef void cgroup_series_callback(void *context, const char *label, bool own, const void *counts);

/* Ends a reading: forgets the cgroups that it did not update, and passes on each series. */
void cgroup_series_emit(struct cgroup_series *series, cgroup_series_callback *callback,
			void *context);
