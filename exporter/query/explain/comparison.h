/* One profile type in a range and in its base, and which code the difference lies in. */
#pragma once

#include "exporter/query/query.h"
#include "exporter/sources/offcpu/verdicts/rules.h"

struct comparison;

struct comparing {
	const struct query *query;
	struct rules *rules; /* which know a library's frames from a program's own */
	struct span range, base;
};

/* `group_by` must outlive it. It is empty if either span lacks the selection's type. */
int comparison_new(const struct comparing *comparing, const struct selection *selection,
		   enum detail detail, const char *const *group_by, struct comparison **ret);
void comparison_free(struct comparison *comparison);
DEFINE_AUTO(struct comparison, comparison_free)

enum side {
	SIDE_RANGE,
	SIDE_BASE,
	SIDES
};

const struct profile *comparison_profile(const struct comparison *comparison, enum side side);
/* What one unit of that side's values is, in seconds of the range. */
double comparison_scale(const struct comparison *comparison, enum side side);

/* Chooses samples by their labels. */
struct label_test {
	bool (*passes)(const void *context, const struct labels *labels);
	const void *context;
};

/* The texts last as long as the comparison. All amounts are in seconds of the range. */
struct growth {
	double total[SIDES];
	/* The innermost of the program's own functions that has most of the growth, or NULL. */
	const char *function;
	double in_function[SIDES];
	const char *caller; /* the nearest of those under which most of that growth is, or NULL */
	GPtrArray
		*path; /* all the functions that have most of the growth; for the caller to free */
};

/* Growth is what the range has beyond `factor` times the base. */
struct growth comparison_find_growth(struct comparison *comparison, struct label_test test,
				     double factor);
