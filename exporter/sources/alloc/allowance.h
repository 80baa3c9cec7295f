/*
 * How much CPU time a request's probes may take from their processes: a share of any five seconds,
 * and of the whole request if that is longer.
 */
#pragma once

#include <glib.h>
#include <stdbool.h>

#include "exporter/base/clock.h"

#define ALLOWANCE_DEFAULT_PERCENT 20
#define ALLOWANCE_SPAN_NS (5 * NS_PER_SECOND)
#define ALLOWANCE_STEP_NS (10 * NS_PER_MS)

/* Set the first two fields, and zero the rest. */
struct allowance {
	unsigned int percent; /* of one CPU */
	int64_t duration_ns;

	/* What had been spent at each recent step. */
	int64_t spent_ns[ALLOWANCE_SPAN_NS / ALLOWANCE_STEP_NS + 1];
	int64_t step;
};

/*
 * Takes what has been spent in all by `elapsed_ns`. Returns false if, at the present rate, the
 * share would be passed within `lead_ns`.
 */
bool allowance_check(struct allowance *allowance, int64_t elapsed_ns, int64_t spent_ns,
		     int64_t lead_ns);
