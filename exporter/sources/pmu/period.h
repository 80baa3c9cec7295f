/*
 * Chooses how many events lie between two overflows.
 *
 * The kernel's own `freq` mode reprograms the counters at every tick, which costs a virtual machine
 * several percent of its CPU. So periods are fixed, and are adjusted to each event's rate once a
 * window.
 */
#pragma once

#include <linux/perf_event.h>
#include <stdint.h>

/*
 * Overflows a second on one CPU, for all events together. In a virtual machine one costs tens of
 * microseconds with its stack. A rate may run a quarter above this.
 */
#define PERIOD_BUDGET_HZ 30.0

/* When overflows come this many times too fast, the period is raised before the window ends. */
#define PERIOD_ALARM_FACTOR 2.5

/* An event can be given a period later only if it was opened with one. */
uint64_t period_at_open(const struct perf_event_attr *attr);

/* The period with which sampling begins. */
uint64_t period_initial(const struct perf_event_attr *attr);

/* `ideal` is the period that would just have met the budget in the last window. */
uint64_t period_after_window(const struct perf_event_attr *attr, uint64_t period, double ideal);

uint64_t period_after_alarm(uint64_t period);
