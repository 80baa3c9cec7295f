/*
 * The PMU counters of all CPUs. They follow hotplug. A thread rotates the groups at the end of each
 * turn, and handles the probe's alarms.
 */
#pragma once

#include "exporter/sources/pmu/sampler.h"

struct pmu_counters;

/* `events` and `sysfs` must outlive it. Nothing is opened until the first visit. */
struct pmu_counters *pmu_counters_new(const struct pmu_events *events, const char *sysfs,
				      int64_t turn_ns);
void pmu_counters_free(struct pmu_counters *counters);

/* Samples the events from the next visit on. `sampler` must outlive the counters. */
void pmu_counters_set_sampler(struct pmu_counters *counters, struct pmu_sampler *sampler);

/*
 * Brings every online CPU up to date, opening its events where they are not open, and passes it to
 * `visit`. The CPU may be used only during that call.
 */
int pmu_counters_visit(struct pmu_counters *counters,
		       void (*visit)(struct pmu_cpu *cpu, unsigned int number, void *context),
		       void *context, struct error *err);
