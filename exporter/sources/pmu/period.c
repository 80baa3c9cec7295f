#include "exporter/sources/pmu/period.h"

#include <glib.h>

#include "exporter/sources/pmu/events.h"

#define MAX_PERIOD (UINT64_C(1) << 40)

/*
 * The lower limit: if an idle CPU jumps to full speed, the daemon must still have time to handle
 * the alarm.
 */
static uint64_t shortest(const struct perf_event_attr *attr)
{
	if (pmu_event_is_frequent(attr))
		return 10000000;
	return pmu_event_needs_pmu(attr) ? 10000 : 100;
}

/* An odd period is less likely to alias with a loop. */
static uint64_t odd(uint64_t period)
{
	return MIN(period, MAX_PERIOD) | 1;
}

uint64_t period_initial(const struct perf_event_attr *attr)
{
	return odd(16 * shortest(attr));
}

/*
 * The PMU must not interrupt before a probe is attached. A software event uses its old period once
 * more after a change, so it must start with a real one.
 */
uint64_t period_at_open(const struct perf_event_attr *attr)
{
	return pmu_event_needs_pmu(attr) ? MAX_PERIOD : period_initial(attr);
}

/*
 * The period rises at once but falls only by halves, since a CPU that was busy is likely to be busy
 * again.
 */
uint64_t period_after_window(const struct perf_event_attr *attr, uint64_t period, double ideal)
{
	if (ideal <= period * 1.25 && ideal >= period / 1.5)
		return period;
	return odd(CLAMP(ideal, MAX(period / 2, shortest(attr)), MAX_PERIOD));
}

uint64_t period_after_alarm(uint64_t period)
{
	return odd(4 * period);
}
