#include "exporter/sources/pmu/status.h"

#include <errno.h>

void pmu_status_note(struct pmu_status *statuses, struct pmu_cpu *cpu)
{
	struct pmu_status *status = statuses;

	PMU_CPU_FOR_EACH_COUNTER(cpu, group, counter) {
		status->counted |= counter->fd >= 0;
		status->starved |= group->waiting_ns >= PMU_STARVED_NS;
		status->sampled |= counter->fd >= 0 && !counter->sampling_error;
		status->error = counter->error ?: status->error;
		status++;
	}
}

bool pmu_error_is_denial(int error)
{
	return error == -EACCES || error == -EPERM;
}

const char *pmu_status_problem(const struct pmu_status *status)
{
	if (status->counted && !status->starved)
		return NULL;
	if (status->counted)
		return "its group is open but never gets to run, as the NMI watchdog or another program holds the counters: stop that, or use smaller groups";
	if (pmu_error_is_denial(status->error))
		return "permission denied: " PMU_DENIAL_REMEDY;
	if (status->error == -EINVAL || status->error == -ENOSPC)
		return "the PMU refuses it, or cannot count it together with the rest of its group: try it alone";
	return "this host has no PMU that offers it, as in most virtual machines: turn on the hypervisor's virtual PMU, or use an instance type that has one";
}
