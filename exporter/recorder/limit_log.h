/* Logs a warning when a limit has cost samples, or their callers or symbols. */
#pragma once

#include <stdint.h>

#include "exporter/recorder/stream.h"

/* The value of the label `limit`. */
const char *limit_name(enum limit limit);

struct limit_log {
	struct limit_entry {
		uint64_t count;
		int64_t warned_ns;
	} limits[LIMITS], losses[LOSS_CAUSES];
};

/* Warns about each count that has risen, at most once in ten minutes. */
void limit_log_update(struct limit_log *log, const struct stream_counters *counters,
		      int64_t now_ns);
