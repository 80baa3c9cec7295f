#include "exporter/base/heap.h"

#include <malloc.h>

#define THRESHOLD_BYTES (1 << 20)

/*
 * Left alone, glibc gives each thread an arena, and lets every arena keep twice the largest block
 * that was ever freed. After the kernel's BTF has been read, that is 10 MB.
 */
void heap_configure(void)
{
	mallopt(M_ARENA_MAX, 1);
	mallopt(M_MMAP_THRESHOLD, THRESHOLD_BYTES);
	mallopt(M_TRIM_THRESHOLD, THRESHOLD_BYTES);
}

void heap_trim(void)
{
	malloc_trim(0);
}
