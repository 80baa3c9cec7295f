/* hold_counters: takes every counter of CPU 0, says "held", and keeps them until its input ends. */
#include <linux/perf_event.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>

#define MORE_THAN_ANY_PMU_HAS 32

int main(void)
{
	struct perf_event_attr attr = {
		.size = sizeof(attr),
		.type = PERF_TYPE_HARDWARE,
		.config = PERF_COUNT_HW_CPU_CYCLES,
		.pinned = 1,
	};

	for (int i = 0; i < MORE_THAN_ANY_PMU_HAS; i++) {
		if (syscall(SYS_perf_event_open, &attr, -1, 0, -1, 0) < 0) {
			perror("perf_event_open");
			return 1;
		}
	}
	puts("held");
	fflush(stdout);
	while (getchar() != EOF)
		;
	return 0;
}
