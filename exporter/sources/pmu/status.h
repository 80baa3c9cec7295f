/* How each event fares over all CPUs, and what to tell the operator of one that is not counted. */
#pragma once

#include "exporter/sources/pmu/cpu.h"

#define PMU_DENIAL_REMEDY \
	"run as root, or grant CAP_PERFMON (CAP_SYS_ADMIN where kernel.perf_event_paranoid is above 2)"

/* Each flag is true if it was ever true on some CPU. */
struct pmu_status {
	bool counted;
	bool starved;
	bool sampled; /* or will be, if the probes load */
	int error;    /* the last, as a negative errno */
};

/* Adds what one CPU shows to `statuses`, which has an entry for each event. */
void pmu_status_note(struct pmu_status *statuses, struct pmu_cpu *cpu);

/* The cause and the remedy, or NULL if the event is counted. */
const char *pmu_status_problem(const struct pmu_status *status);

bool pmu_error_is_denial(int error);
