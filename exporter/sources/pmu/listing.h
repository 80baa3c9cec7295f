#pragma once

/* Prints the events that this host can count, for `cpulens events`. Returns the exit status. */
int pmu_print_events(void);
