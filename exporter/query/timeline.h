/* A profile's totals over time, by its groups. It is read in one pass, and with no stacks. */
#pragma once

#include "exporter/query/query.h"

/* The windows that start in one step. */
struct timeline_point {
	struct span span;
	int64_t covered_ns;
	GArray *values; /* uint64_t, by the number of the profile's labels; it may end early */
};

struct step_totals {
	struct profile *profile;
	GArray *points; /* struct timeline_point, in order, for the steps that have windows */
};

/* A round length that cuts the span into 180 steps at most. */
int64_t timeline_step_ns(struct span span);

/* The result refers to `selection` and `group_by`, and must be cleared even after a failure. */
int timeline_read(const struct query *query, const struct selection *selection,
		  const char *const *group_by, struct span span, int64_t step_ns,
		  struct step_totals *ret);
void step_totals_clear(struct step_totals *totals);

#define AUTO_STEP_TOTALS __attribute__((cleanup(step_totals_clear)))
