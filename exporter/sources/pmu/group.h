/*
 * One group of events on one CPU. Its events are on the PMU together or not at all, so ratios
 * between them are true. Totals outlive the descriptors, and never fall.
 */
#pragma once

#include "exporter/base/clock.h"
#include "exporter/sources/pmu/events.h"

/* A group that waited this long for counters is starved, and not merely multiplexed. */
#define PMU_STARVED_NS (300 * NS_PER_MS)

struct pmu_counter {
	const struct pmu_event *event;
	int fd;		    /* -1 while it is closed or left out */
	int error;	    /* why it is left out: a negative errno */
	int link_fd;	    /* to the probe that samples it, or -1 */
	int sampling_error; /* why it is counted and not sampled */
	uint64_t raw;
	double total; /* the estimate for all of enabled_ns */
	double turn_start_total;
	double per_ns; /* in the last turn in which it ran */
	double window_start_total;
	double last_window;
};

struct pmu_group {
	int leader_fd; /* -1 if none of its events is open */
	bool needs_pmu;
	bool resting;
	int64_t updated_ns;
	uint64_t kernel_enabled_ns, kernel_running_ns; /* as last read */
	uint64_t enabled_ns, running_ns; /* enabled_ns includes the turns in which it rested */
	uint64_t turn_start_enabled_ns, turn_start_running_ns;
	uint64_t window_start_enabled_ns, last_window_ns;
	uint64_t waiting_ns; /* enabled in the kernel since it last ran */
	unsigned int count;
	struct pmu_counter counters[];
};

/* It starts closed. `events` must outlive it. */
struct pmu_group *pmu_group_new(const struct pmu_events *events, unsigned int index);
void pmu_group_free(struct pmu_group *group);

/*
 * Opens those events that the kernel accepts, and fails only for want of descriptors. `pmu_type`
 * names the PMU of this kind of core on a hybrid host, and is otherwise 0.
 */
int pmu_group_open(struct pmu_group *group, unsigned int cpu, uint32_t pmu_type);
void pmu_group_close(struct pmu_group *group);

/* Updates the totals. Returns false if the events are dead, as they are after CPU hotplug. */
bool pmu_group_update(struct pmu_group *group);

/*
 * Returns the share of the turn for which it ran. It saves the rates, to estimate the counts while
 * it rests.
 */
double pmu_group_end_turn(struct pmu_group *group);

/* A resting group is off the PMU. Call it just after an update. */
void pmu_group_set_resting(struct pmu_group *group, bool resting);

void pmu_group_end_window(struct pmu_group *group);

/* The ratio of two generic hardware events over the last window, or NAN. */
double pmu_group_ratio(const struct pmu_group *group, enum perf_hw_id numerator,
		       enum perf_hw_id denominator);
