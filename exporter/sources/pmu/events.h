/* Reads --collector.pmu.events. */
#pragma once

#include <cpulens/collector.h>
#include <linux/perf_event.h>
#include <perfmon/pfmlib.h>

#include "exporter/model/type.h"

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

static inline bool pmu_event_needs_pmu(const struct perf_event_attr *attr)
{
	return attr->type != PERF_TYPE_SOFTWARE && attr->type != PERF_TYPE_TRACEPOINT;
}

/* Whether a busy CPU is known to count billions of this event a second. */
bool pmu_event_is_frequent(const struct perf_event_attr *attr);

/* Visits the events of a CPU that libpfm4 knows on this host. It must have been loaded. */
void pmu_known_events(void (*visit)(const pfm_event_info_t *event, void *context), void *context);

/* `list` is like "{cycles,instructions},r00c4". An event outside braces is a group of its own. */
int pmu_events_parse(const char *list, struct pmu_events *ret, struct error *err);

/*
 * Describes the profile type of an event, borrowing `name`. Returns whether the name is surely an
 * event's on some host: it is one of perf's generic ones, or has a colon.
 */
bool pmu_event_type(const char *name, struct profile_type *ret);
