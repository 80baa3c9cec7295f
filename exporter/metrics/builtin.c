#include "exporter/metrics/builtin.h"

#include "exporter/sinks/store/metrics.h"

extern const struct collector cpu_collector;
extern const struct collector cgroup_collector;
extern const struct collector pmu_collector;
extern const struct collector offcpu_collector;
extern const struct collector profiler_collector;

const struct collector *const builtin_collectors[] = {
	&cpu_collector,	   &cgroup_collector,	&pmu_collector,
	&offcpu_collector, &profiler_collector, NULL,
};

const struct metric_source *const builtin_sources[] = {
	&outcome_source, &process_source, &recorder_source, &storage_source, NULL,
};
