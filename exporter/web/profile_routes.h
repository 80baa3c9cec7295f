/* The routes that serve profiles, stalls and alerts. */
#pragma once

#include "exporter/web/exchange.h"

/* Its context is a `struct query_limiter`. Ends with an entry that has no path. */
extern const struct route profile_route_table[];
