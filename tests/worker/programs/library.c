/* Is only looked at, never run: C with inlining, aliases, a private function and a PLT stub. */
#include <stdio.h>
#include <stdlib.h>

int exported(int count);
int main(int argc, char **argv);

static volatile int sink;

static inline __attribute__((always_inline)) void innermost(int value)
{
	sink = value * 3;
}

static inline __attribute__((always_inline)) void middle(int count)
{
	for (int i = 0; i < count; i++)
		innermost(i);
	sink = 7;
}

static __attribute__((noinline)) int private_loop(int count, int factor)
{
	middle(count * factor);
	return sink;
}

int exported(int count)
{
	if (count == 12345)
		abort();
	puts("hello");
	return private_loop(count, 5) + 1;
}

extern __typeof__(exported) __exported_alias __attribute__((alias("exported")));

int main(int argc, char **argv)
{
	return exported(argc) + !argv;
}
