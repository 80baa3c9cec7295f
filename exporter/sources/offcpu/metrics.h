/* The metrics of off-CPU time: the kernel's counts by cgroup and reason, with their corrections. */
#pragma once

#include "exporter/sources/offcpu/causes/blame_counter.h"
#include "exporter/sources/offcpu/corrections.h"
#include "exporter/sources/offcpu/scheduler.h"

extern const struct metric_family offcpu_families[];

/* It belongs to the collector's thread. */
struct offcpu_metrics;

/* `histogram_reasons` has a bit for each reason that gets a histogram. */
struct offcpu_metrics *offcpu_metrics_new(const struct source_context *context,
					  unsigned int histogram_reasons,
					  struct blame_counter *blame);
void offcpu_metrics_free(struct offcpu_metrics *metrics);

/* Returns 0 or a negative errno. */
int offcpu_metrics_collect(struct offcpu_metrics *metrics, struct scheduler_probes *probes,
			   struct corrections *corrections, struct metric_sink *sink);
