/* The latest CPU samples, one by one and with their times, which the probes keep for each CPU. */
#pragma once

#include <glib.h>

#include "exporter/probes/probes.h"

/* Returns a copy of them all as `struct recent_sample`, ordered by thread and then by time. */
GArray *recent_samples_read(const struct probes *probes);

/* Returns how many that thread has between two monotonic times, and the index of the first. */
guint recent_samples_find(const GArray *recent, uint32_t tid, uint64_t from_ns, uint64_t to_ns,
			  guint *ret_first);
