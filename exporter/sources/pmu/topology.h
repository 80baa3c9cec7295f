/* What sysfs says about the CPUs. */
#pragma once

#include <cpulens/collector.h>
#include <glib.h>

/* Appends a bool for each CPU number up to the highest that is online. */
int topology_online_cpus(const char *sysfs, GArray *ret_online, struct error *err);

/* On x86 with several kinds of core, the type of this CPU's PMU. Otherwise 0. */
uint32_t topology_hybrid_pmu(const char *sysfs, unsigned int cpu);
