/*
 * Who made whom wait, by cgroup, for /metrics. The recorder's thread adds, and the collector's
 * thread reads. A cause is named only if its cgroup has series of its own, since /metrics is open
 * to all.
 */
#pragma once

#include "exporter/model/sample.h"

struct blame_counter;

struct blame_counter *blame_counter_new(void);
void blame_counter_free(struct blame_counter *counter);
DEFINE_AUTO(struct blame_counter, blame_counter_free)

/* `samples` are from blame_divide(). */
void blame_counter_add(struct blame_counter *counter, const GArray *samples);

typedef void blame_callback(void *context, const char *cgroup, const char *reason,
			    const char *cause_cgroup, uint64_t total_ns);

/*
 * `cgroups` is the set of those that have series, and the totals of all others are forgotten. A new
 * total is 0 in its first reading, so that rate() sees its first increase.
 */
void blame_counter_read(struct blame_counter *counter, GHashTable *cgroups,
			blame_callback *callback, void *context);
