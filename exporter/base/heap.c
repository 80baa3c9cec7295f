#include "exporter/base/heap.h"

#include <malloc.h>
#include <unistd.h>

#define THRESHOLD_BYTES (1 << 20)
#define HELD_THRESHOLD_BYTES (16 << 20)

static void set_thresholds(int size_bytes)
{
	mallopt(M_MMAP_THRESHOLD, size_bytes);
	mallopt(M_TRIM_THRESHOLD, size_bytes);
}

/*
 * Left alone, glibc gives each thread an arena, and lets every arena keep twice the largest block
 * that was ever freed. After the kernel's BTF has been read, that is 10 MB.
 */
void heap_configure(void)
{
	mallopt(M_ARENA_MAX, 1);
	set_thresholds(THRESHOLD_BYTES);
}

void heap_trim(void)
{
	set_thresholds(THRESHOLD_BYTES);
	malloc_trim(0);
}

void heap_hold(void)
{
	set_thresholds(HELD_THRESHOLD_BYTES);
}

void heap_trim_soon(void)
{
	alarm(1);
}
