#pragma once

#include "exporter/web/route.h"

/* /metrics. Its context is a `struct registry`. Ends with an entry that has no path. */
extern const struct route metrics_route_table[];
