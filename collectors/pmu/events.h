/* Reads --collector.pmu.events. */
#pragma once

#include <cpulens/collector.h>
#include <linux/perf_event.h>

#define PMU_MAX_EVENTS 64

struct pmu_event {
	char name[128];	    /* as it was written */
	unsigned int group; /* groups are numbered from 0, and their events are adjacent */
	struct perf_event_attr attr;
};

struct pmu_events {
	unsigned int count;
	unsigned int group_count;
	struct pmu_event items[PMU_MAX_EVENTS];
};

/* `list` is like "{cycles,instructions},r00c4". An event outside braces is a group of its own. */
int pmu_events_parse(const char *list, struct pmu_events *ret, struct error *err);
