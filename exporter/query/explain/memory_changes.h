/* Memory that keeps growing, and the processes that were killed for lack of it. */
#pragma once

#include "exporter/query/explain/explain.h"

/* A service's mean memory over one step. */
struct level {
	struct span span;
	double bytes;
};

/* The longest stretch up to the last level in which they rose steadily, and by enough to matter. */
struct rise find_rise(const struct level *levels, size_t count);

/*
 * Puts the kills in `searched` before the other findings, and the growth that reaches its end after
 * them. Growth needs no base, since it is compared with its own past.
 */
int find_memory_changes(const struct query *query, struct span searched,
			struct explanation *result);
