/*
 * Profile ids. An id holds its own meaning (a time and a selection), so no table of ids has to be
 * kept, and one resolves for exactly as long as its window does, across restarts.
 */
#pragma once

#include <cpulens/collector.h>

#include "exporter/profile/window.h"

struct profile_id {
	char text[17];
};

/* `window`, narrowed to what `link` describes. */
struct profile_id profile_id_of_window(const struct window *window,
				       const struct profile_link *link);

struct profile_id profile_id_of_stall(const struct stall *stall);
