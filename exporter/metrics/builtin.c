#include "exporter/metrics/builtin.h"

extern const struct collector cpu_collector;
extern const struct collector cgroup_collector;
extern const struct collector pmu_collector;

const struct collector *const builtin_collectors[] = {
	&cpu_collector,
	&cgroup_collector,
	&pmu_collector,
	NULL,
};

const struct metric_source *const builtin_sources[] = {
	&outcome_source,
	&process_source,
	NULL,
};
