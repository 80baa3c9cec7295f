/* maze SECONDS: uses that much CPU time, nearly every moment of it under a different stack. */
#include <stdlib.h>

#include "workload.h"

#define DEPTH 24

static void turn(int depth);

#define WAY(name)                     \
	FRAME void name(int depth)    \
	{                             \
		turn(depth);          \
		__asm__ volatile(""); \
	}

WAY(north)
WAY(east)
WAY(south)
WAY(west)

static void turn(int depth)
{
	static void (*const ways[])(int) = { north, east, south, west };

	if (depth == DEPTH)
		burn_for(200000);
	else
		ways[random() % 4](depth + 1);
}

int main(int argc, char **argv)
{
	while (argc > 1 && now_ns(CLOCK_THREAD_CPUTIME_ID) < atol(argv[1]) * 1000000000)
		turn(0);
	return 0;
}
