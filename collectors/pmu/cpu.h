/*
 * The event groups of one CPU, and their turns on its PMU.
 *
 * When groups outnumber counters the kernel swaps them at every tick. In a virtual machine each
 * access to a counter traps, and that takes several percent of the CPU. So once the kernel is seen
 * to multiplex, only as many groups stay enabled as it managed to run, and they change at each
 * turn, which is hundreds of ticks long.
 */
#pragma once

#include "collectors/pmu/group.h"

struct pmu_cpu {
	bool open;	    /* some event is */
	unsigned int slots; /* how many groups to enable at once */
	unsigned int next;  /* the first of them in the next turn */
	unsigned int turns; /* since all groups were last enabled together */
	unsigned int group_count;
	struct pmu_group *groups[];
};

/* It starts closed. `events` must outlive it. */
struct pmu_cpu *pmu_cpu_new(const struct pmu_events *events);
void pmu_cpu_free(struct pmu_cpu *cpu);

/* As pmu_group_open(). */
int pmu_cpu_open(struct pmu_cpu *cpu, unsigned int number, uint32_t pmu_type);
void pmu_cpu_close(struct pmu_cpu *cpu);

/* Brings the totals up to now. It closes if its events have died. */
void pmu_cpu_update(struct pmu_cpu *cpu);

void pmu_cpu_end_turn(struct pmu_cpu *cpu);
