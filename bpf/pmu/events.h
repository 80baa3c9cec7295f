/* What the probe of PMU overflows shares with the pmu collector. */
#pragma once

#include "bpf/shared/shared.h"

#define MAX_SAMPLED_EVENTS 64

/* The key of the cgroups for which the map has no room. */
#define OTHER_CGROUPS 0

/* Scales are fixed-point numbers. */
#define SCALE_ONE 256

/* The rate of overflows is measured over this many of them. */
#define BURST_OVERFLOWS 16

/* An alarm is the number of a CPU whose events overflow too fast, or this. */
#define ALARM_COUNTERS_WANTED 0xffffffffU

struct cgroup_events {
	__u64 counts[MAX_SAMPLED_EVENTS]; /* by event */
};

/* One event on one CPU. The program's cookie is its index in the map `sources`. */
struct event_source {
	/* Set by the daemon. */
	__u64 period;
	__u64 min_burst_ns; /* a shorter burst raises the alarm */
	__u32 scale;	    /* makes up for the turns in which the event rests */
	__u16 event;
	__u16 type; /* the id of its profile type */

	/* Set by the program, and cleared by the daemon once it has lengthened the period. */
	__u32 alarmed;

	/*
	 * How many overflows may still come at the previous period. The daemon sets it, and the
	 * program counts it down.
	 */
	__u32 unsettled;

	/* As of the last overflow that the program saw. */
	__u32 burst_overflows;
	__u64 burst_start_ns;
	__u64 count, enabled_ns, running_ns;
};
