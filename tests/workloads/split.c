/* split SECONDS: uses that much CPU time, shared 70, 20 and 10 among three functions. */
#include <stdlib.h>

#include "workload.h"

/* Rounds of random length keep the work out of step with any sampling clock. */
#define ROUND_NS (20000000 + random() % 20000000)

FRAME void seventy(int64_t round_ns)
{
	burn_for(round_ns * 7 / 10);
}

FRAME void twenty(int64_t round_ns)
{
	burn_for(round_ns * 2 / 10);
}

FRAME void ten(int64_t round_ns)
{
	burn_for(round_ns / 10);
}

int main(int argc, char **argv)
{
	while (argc == 2 && now_ns(CLOCK_PROCESS_CPUTIME_ID) < atof(argv[1]) * 1e9) {
		int64_t round_ns = ROUND_NS;

		seventy(round_ns);
		twenty(round_ns);
		ten(round_ns);
	}
	return 0;
}
