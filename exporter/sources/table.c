#include "exporter/sources/source.h"

extern const struct source pmu_source, offcpu_source, profiler_source, alloc_source, host_source,
	memory_source;

const struct source *const source_table[] = {
	&pmu_source,	&offcpu_source, &profiler_source, &alloc_source, &host_source,
	&memory_source, NULL,
};
