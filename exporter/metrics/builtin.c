#include "exporter/metrics/builtin.h"

const struct collector *const builtin_collectors[] = {
	NULL,
};

const struct metric_source *const builtin_sources[] = {
	&outcome_source,
	&process_source,
	NULL,
};
