/* spin: uses one CPU in burn_the_quota() until it is killed. */
#include "workload.h"

FRAME void burn_the_quota(void)
{
	for (volatile int i = 0; i < 1000000; i++)
		;
}

int main(void)
{
	for (;;)
		burn_the_quota();
}
