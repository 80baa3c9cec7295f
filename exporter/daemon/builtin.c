#include "exporter/daemon/builtin.h"

#include "exporter/recorder/metrics.h"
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

const struct self_metrics *const builtin_self_metrics[] = {
	&outcome_metrics, &process_metrics, &recorder_metrics, &storage_metrics, NULL,
};
