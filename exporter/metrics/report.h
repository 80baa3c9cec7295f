/* Where a collector's `diagnose` sends its findings. */
#pragma once

#include <cpulens/collector.h>

struct collector_report {
	void (*add)(void *context, const char *feature, const char *problem);
	void *context;
};
