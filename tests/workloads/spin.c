/* spin: uses one CPU in burn_the_quota() until it is killed. */
#include "workload.h"

FRAME void burn_the_quota(void)
{
	burn(1000000);
}

int main(void)
{
	for (;;)
		burn_the_quota();
}
