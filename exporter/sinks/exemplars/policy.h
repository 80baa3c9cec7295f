/* Which counters and stalls of one window get an exemplar. */
#pragma once

#include "exporter/sinks/exemplars/budget.h"
#include "exporter/sinks/exemplars/ledger.h"

struct choice {
	const struct window *window;
	const GPtrArray *readings; /* struct snapshot: the collectors' readings of that window */
	GHashTable *ledger;
	struct budget *budget;
	int64_t now_ns; /* on the monotonic clock */
};

/* Records the chosen exemplars in the ledger, and pays for them from the budget. */
void policy_choose(const struct choice *choice);
