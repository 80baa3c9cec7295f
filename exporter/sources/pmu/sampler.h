/*
 * Makes the events that are being counted overflow now and then into bpf/pmu/events.bpf.c, which
 * yields each cgroup's counts and each event's profile. It takes no hardware counters of its own,
 * and an event that cannot be sampled goes on counting.
 */
#pragma once

#include <glib.h>

#include "bpf/pmu/events.h"
#include "exporter/sources/pmu/cpu.h"
#include "exporter/sources/source.h"

struct pmu_sampler;

/* Call it only while the source opens. It adds a profile type for each event that is `wanted`. */
int pmu_sampler_new(struct source_context *context, const struct pmu_events *events,
		    const bool *wanted, struct pmu_sampler **ret, struct error *err);
void pmu_sampler_free(struct pmu_sampler *sampler);

/* Callers must serialize these four, as they must any use of `cpu`. */

/* Attaches the probe to the events opened since the last call. Call it after an update. */
void pmu_sampler_attach(struct pmu_sampler *sampler, struct pmu_cpu *cpu, unsigned int number);
/* Weighs samples by how many groups now share the PMU. */
void pmu_sampler_end_turn(struct pmu_sampler *sampler, struct pmu_cpu *cpu, unsigned int number);
/* Fits the periods to the window that the groups have just ended. */
void pmu_sampler_end_window(struct pmu_sampler *sampler, struct pmu_cpu *cpu, unsigned int number);
/* Slows the events that have raised an alarm. `cpus` holds each `struct pmu_cpu` by its number. */
void pmu_sampler_handle_alarms(struct pmu_sampler *sampler, GPtrArray *cpus);

/* Whether the probe has seen a thread wait for a counter since the flag was last cleared. */
bool pmu_sampler_counters_wanted(const struct pmu_sampler *sampler);
void pmu_sampler_clear_wanted(struct pmu_sampler *sampler);

/* Readable while an alarm waits for its answer. */
int pmu_sampler_alarm_fd(const struct pmu_sampler *sampler);

/* Passes on the `struct cgroup_events` of each cgroup that has had a sample. */
int pmu_sampler_read_cgroups(struct pmu_sampler *sampler, cgroup_series_callback *callback,
			     void *context);
