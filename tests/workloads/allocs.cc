/*
 * allocs split:  allocates in rounds, with the bytes shared 80 and 20 between two functions.
 * allocs family: allocates one block a round in each way that there is.
 * allocs cost:   for each line that it reads, prints the CPU nanoseconds of a malloc() and free().
 *
 * The first two print a line and go on for ever. Each round also has one block that is too large
 * for any sampling to pass over, so a profile tells how many rounds it covers.
 */
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <malloc.h>
#include <new>
#include <thread>
#include <unistd.h>

#include "workload.h"

#define YARDSTICK_BYTES (1 << 20)
#define BLOCK_BYTES (256 << 10)
#define COST_CALLS 20000

/* jemalloc's own. */
extern "C" __attribute__((weak)) void *mallocx(size_t size_bytes, int flags);
extern "C" __attribute__((weak)) void *rallocx(void *block, size_t size_bytes, int flags);

/* Each of these keeps the compiler from seeing through a call. */
FRAME void *keep(void *block)
{
	return block;
}

FRAME void *aligned_by_posix(size_t alignment)
{
	void *block;

	return posix_memalign(&block, alignment, BLOCK_BYTES) == 0 ? block : nullptr;
}

constexpr std::align_val_t wide{ 64 };

extern "C" {

FRAME void yardstick()
{
	free(keep(malloc(YARDSTICK_BYTES)));
}

FRAME void eighty()
{
	for (int i = 0; i < 200; i++)
		free(keep(malloc(400)));
}

FRAME void twenty()
{
	for (int i = 0; i < 10; i++)
		delete[] static_cast<char *>(keep(new char[2000]));
}

#define WAY(name, statement)   \
	FRAME void by_##name() \
	{                      \
		statement;     \
	}

#define WAYS(X)                                                                                  \
	X(malloc, free(keep(malloc(BLOCK_BYTES))))                                               \
	X(calloc, free(keep(calloc(BLOCK_BYTES / 8, 8))))                                        \
	X(realloc_of_null, free(keep(realloc(keep(nullptr), BLOCK_BYTES))))                      \
	X(realloc, free(keep(realloc(keep(malloc(BLOCK_BYTES / 4)), BLOCK_BYTES * 3 / 4))))      \
	X(reallocarray, free(keep(reallocarray(keep(nullptr), 8, BLOCK_BYTES / 8))))             \
	X(memalign, free(keep(memalign(64, BLOCK_BYTES))))                                       \
	X(narrow_memalign, free(keep(memalign(8, BLOCK_BYTES))))                                 \
	X(aligned_alloc, free(keep(aligned_alloc(64, BLOCK_BYTES))))                             \
	X(posix_memalign, free(aligned_by_posix(64)))                                            \
	X(narrow_posix_memalign, free(aligned_by_posix(8)))                                      \
	X(valloc, free(keep(valloc(BLOCK_BYTES))))                                               \
	X(mallocx, free(mallocx ? rallocx(mallocx(BLOCK_BYTES / 4, 0), BLOCK_BYTES * 3 / 4, 0) : \
				  keep(malloc(BLOCK_BYTES))))                                    \
	X(new, operator delete(keep(operator new(BLOCK_BYTES))))                                 \
	X(new_array, operator delete[](keep(operator new[](BLOCK_BYTES))))                       \
	X(new_nothrow, operator delete(keep(operator new(BLOCK_BYTES, std::nothrow))))           \
	X(new_aligned, operator delete(keep(operator new(BLOCK_BYTES, wide)), wide))             \
	X(new_array_aligned_nothrow, operator delete[](keep(operator new[](BLOCK_BYTES, wide,    \
									   std::nothrow)),       \
						       wide))

WAYS(WAY)
}

#define CALL(name, statement) by_##name();

FRAME void rounds(bool split)
{
	for (;; usleep(split ? 10000 : 50000)) {
		yardstick();
		if (split) {
			eighty();
			twenty();
		} else {
			WAYS(CALL)
		}
	}
}

static void measure()
{
	while (getchar() != EOF) {
		int64_t start_ns = now_ns(CLOCK_THREAD_CPUTIME_ID);

		for (int i = 0; i < COST_CALLS; i++)
			free(keep(malloc(64)));
		printf("%f\n", double(now_ns(CLOCK_THREAD_CPUTIME_ID) - start_ns) / COST_CALLS);
		fflush(stdout);
	}
}

int main(int argc, char **argv)
{
	if (argc != 2)
		return 2;
	if (strcmp(argv[1], "cost") == 0) {
		measure();
		return 0;
	}

	/* A probe must follow every thread of a process, and not only the first. */
	std::thread thread(rounds, strcmp(argv[1], "split") == 0);

	puts("ready");
	fflush(stdout);
	thread.join();
}
