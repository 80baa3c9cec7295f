/*
 * own_counters WHEN N MS: counts itself with a group of N events, as `perf stat` would, while it is
 * busy for MS milliseconds. WHEN is "now", or "exec" to enable them at an exec as for a command.
 * Prints the share of that time for which the group was on the PMU.
 */
#include <linux/perf_event.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "workload.h"

#define LEADER_FD 100

static bool open_group(int n, bool at_exec)
{
	struct perf_event_attr attr = {
		.size = sizeof(attr),
		.type = PERF_TYPE_HARDWARE,
		.config = PERF_COUNT_HW_CPU_CYCLES,
		.read_format = PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING,
		.disabled = at_exec,
		.enable_on_exec = at_exec,
	};

	if (dup2(syscall(SYS_perf_event_open, &attr, 0, -1, -1, 0), LEADER_FD) < 0)
		return false;
	attr.disabled = attr.enable_on_exec = 0;
	while (--n)
		if (syscall(SYS_perf_event_open, &attr, 0, -1, LEADER_FD, 0) < 0)
			return false;
	return true;
}

int main(int argc, char **argv)
{
	struct {
		uint64_t count, enabled_ns, running_ns;
	} reading;

	if (argc != 4)
		return 2;

	bool at_exec = strcmp(argv[1], "exec") == 0;

	if (strcmp(argv[1], "open") != 0 && !open_group(atoi(argv[2]), at_exec)) {
		perror("perf_event_open");
		return 1;
	}
	if (at_exec)
		return execl(argv[0], argv[0], "open", argv[2], argv[3], NULL);

	burn_for(atol(argv[3]) * 1000000);
	if (read(LEADER_FD, &reading, sizeof(reading)) != sizeof(reading))
		return 1;
	printf("%f\n", (double)reading.running_ns / reading.enabled_ns);
	return 0;
}
