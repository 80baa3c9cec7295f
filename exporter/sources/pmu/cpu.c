#include "exporter/sources/pmu/cpu.h"

#include <glib.h>

/* While all groups fit on the PMU, an occasional check is enough, and lets idle CPUs sleep. */
#define TURNS_PER_CHECK 10
/* Another user of the PMU, such as perf, may have released its counters by then. */
#define TURNS_PER_RETRY 300
/* The time lost in switching, as a share of one group's turn. */
#define SHARE_TOLERANCE 0.1

struct pmu_cpu *pmu_cpu_new(const struct pmu_events *events)
{
	struct pmu_cpu *cpu = g_malloc0(sizeof(*cpu) + events->group_count * sizeof(void *));

	cpu->group_count = events->group_count;
	for (unsigned int i = 0; i < cpu->group_count; i++)
		cpu->groups[i] = pmu_group_new(events, i);
	return cpu;
}

void pmu_cpu_free(struct pmu_cpu *cpu)
{
	for (unsigned int i = 0; cpu && i < cpu->group_count; i++)
		pmu_group_free(cpu->groups[i]);
	g_free(cpu);
}

int pmu_cpu_open(struct pmu_cpu *cpu, unsigned int number, uint32_t pmu_type)
{
	cpu->slots = cpu->group_count;
	cpu->turns = 0;
	for (unsigned int i = 0; i < cpu->group_count; i++) {
		int r = pmu_group_open(cpu->groups[i], number, pmu_type);

		if (r < 0) {
			pmu_cpu_close(cpu);
			return r;
		}
		cpu->open |= cpu->groups[i]->leader_fd >= 0;
	}
	return 0;
}

void pmu_cpu_close(struct pmu_cpu *cpu)
{
	for (unsigned int i = 0; i < cpu->group_count; i++)
		pmu_group_close(cpu->groups[i]);
	cpu->open = false;
}

void pmu_cpu_update(struct pmu_cpu *cpu)
{
	for (unsigned int i = 0; i < cpu->group_count; i++)
		if (!pmu_group_update(cpu->groups[i]))
			pmu_cpu_close(cpu);
}

/* How many of `count` groups are enabled in a turn that is not given away. */
static unsigned int slots_in_use(const struct pmu_cpu *cpu, unsigned int count)
{
	unsigned int slots = MIN(cpu->slots, count);

	return cpu->share == PMU_SHARE_ALL ? slots : MAX(slots / 2, 1);
}

static void rotate(struct pmu_cpu *cpu, struct pmu_group **rivals, unsigned int count)
{
	unsigned int slots = cpu->share == PMU_SHARE_NONE ? 0 : slots_in_use(cpu, count);

	/* Make room first, or the kernel would have to multiplex. */
	for (unsigned int i = slots; i < count; i++)
		pmu_group_set_resting(rivals[(cpu->next + i) % count], true);
	for (unsigned int i = 0; i < slots; i++)
		pmu_group_set_resting(rivals[(cpu->next + i) % count], false);
	cpu->next = (cpu->next + slots) % count;
}

void pmu_cpu_end_turn(struct pmu_cpu *cpu, enum pmu_share share)
{
	struct pmu_group *rivals[PMU_MAX_EVENTS];
	unsigned int count = 0, enabled = 0;
	double ran = SHARE_TOLERANCE;

	cpu->share_before = cpu->share;
	cpu->share = share;
	if (cpu->turns++ % TURNS_PER_CHECK != 0 && cpu->slots == cpu->group_count &&
	    share == PMU_SHARE_ALL && cpu->share_before == PMU_SHARE_ALL)
		return;

	pmu_cpu_update(cpu);
	for (unsigned int i = 0; i < cpu->group_count; i++) {
		if (!cpu->groups[i]->needs_pmu)
			continue;
		rivals[count++] = cpu->groups[i];
		enabled += !cpu->groups[i]->resting;
		ran += pmu_group_end_turn(cpu->groups[i]);
	}
	/* A turn on a part of the PMU, as at the start, says little of how many counters it has. */
	if (cpu->turns > TURNS_PER_RETRY ||
	    (share == PMU_SHARE_ALL && cpu->share_before != share)) {
		cpu->slots = cpu->group_count;
		cpu->turns = 0;
	} else if (ran < enabled) {
		cpu->slots = MAX((unsigned int)ran, 1);
	}
	if (count)
		rotate(cpu, rivals, count);
}

double pmu_cpu_enabled_share(const struct pmu_cpu *cpu)
{
	unsigned int rivals = 0;

	for (unsigned int i = 0; i < cpu->group_count; i++)
		rivals += cpu->groups[i]->needs_pmu;
	if (!rivals)
		return 1;
	/* This turn also makes up for one that was given to another user of the PMU. */
	return (double)slots_in_use(cpu, rivals) / rivals /
	       (cpu->share_before == PMU_SHARE_NONE ? 2 : 1);
}
