#pragma once

#include "exporter/metrics/registry.h"
#include "exporter/sinks/exemplars/exemplars.h"
#include "exporter/web/route.h"

/* The context of the table below. */
struct metrics_context {
	struct registry *registry;
	struct exemplars *exemplars;
};

/* /metrics. Ends with an entry that has no path. */
extern const struct route metrics_route_table[];
