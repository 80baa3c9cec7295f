/*
 * The event groups of one CPU, and their turns on its PMU.
 *
 * When groups outnumber counters the kernel swaps them at every tick. In a virtual machine each
 * access to a counter traps, and that takes several percent of the CPU. So once the kernel is seen
 * to multiplex, only as many groups stay enabled as it managed to run, and they change at each
 * turn, which is hundreds of ticks long.
 */
#pragma once

#include "exporter/sources/pmu/group.h"

/* How much of the PMU the groups may take in a turn. */
enum pmu_share {
	PMU_SHARE_ALL,
	PMU_SHARE_HALF, /* of the groups that fit, and at least one */
	PMU_SHARE_NONE,
};

struct pmu_cpu {
	bool open;			    /* at least one of its events is open */
	unsigned int slots;		    /* how many groups to enable at once */
	unsigned int next;		    /* the first of them in the next turn */
	unsigned int turns;		    /* since all groups were last enabled together */
	enum pmu_share share, share_before; /* in this turn and the last */
	unsigned int group_count;
	struct pmu_group *groups[];
};

/* Visits the counters in the order of their events. `break` only leaves the group. */
/* NOLINTBEGIN(bugprone-macro-parentheses) */
#define PMU_CPU_FOR_EACH_COUNTER(cpu, group, counter)                           \
	for (struct pmu_group **at_ = (cpu)->groups, *group;                    \
	     at_ < (cpu)->groups + (cpu)->group_count && (group = *at_); at_++) \
		for (struct pmu_counter *counter = group->counters;             \
		     counter < group->counters + group->count; counter++)
/* NOLINTEND(bugprone-macro-parentheses) */

/* It starts closed. `events` must outlive it. */
struct pmu_cpu *pmu_cpu_new(const struct pmu_events *events);
void pmu_cpu_free(struct pmu_cpu *cpu);

/* As pmu_group_open(). */
int pmu_cpu_open(struct pmu_cpu *cpu, unsigned int number, uint32_t pmu_type);
void pmu_cpu_close(struct pmu_cpu *cpu);

/* Updates the totals. It closes the CPU's events if they have died. */
void pmu_cpu_update(struct pmu_cpu *cpu);

/* `share` applies to the turn that begins now. */
void pmu_cpu_end_turn(struct pmu_cpu *cpu, enum pmu_share share);

/* The share of all time for which a group that is enabled in this turn runs. It is never 0. */
double pmu_cpu_enabled_share(const struct pmu_cpu *cpu);
