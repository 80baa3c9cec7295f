/*
 * interruptions SECONDS: reads the clock in a loop, and prints the share of the time that fell in
 * gaps. A loop's speed varies by percents from run to run, which would hide so small a cost.
 */
#include <stdio.h>
#include <stdlib.h>

#include "workload.h"

#define MIN_GAP_NS 1000
#define MAX_GAP_NS 1000000 /* a longer one is another task's turn */

int main(int argc, char **argv)
{
	if (argc != 2)
		return 2;

	int64_t start_ns = now_ns(CLOCK_MONOTONIC), last_ns = start_ns, lost_ns = 0;
	int64_t end_ns = start_ns + atof(argv[1]) * 1e9;

	while (last_ns < end_ns) {
		int64_t gap_ns = now_ns(CLOCK_MONOTONIC) - last_ns;

		if (gap_ns >= MIN_GAP_NS && gap_ns < MAX_GAP_NS)
			lost_ns += gap_ns;
		last_ns += gap_ns;
	}
	printf("%.6f\n", (double)lost_ns / (last_ns - start_ns));
	return 0;
}
