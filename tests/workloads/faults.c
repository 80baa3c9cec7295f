/*
 * faults PAGES [FILE]: makes about that many minor faults, shared 80 and 20 between two functions.
 * Then it makes a few major ones in FILE, and prints how many.
 */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "workload.h"

#define MAJOR_FAULTS 8
#define PAGE_BYTES ((size_t)getpagesize())

static inline __attribute__((always_inline)) void touch(size_t pages)
{
	char *memory =
		mmap(NULL, pages * PAGE_BYTES, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	/* Reading is cheap, since every page is the kernel's page of zeros. */
	for (size_t page = 0, step = PAGE_BYTES; page < pages; page++)
		((volatile char *)memory)[page * step];
	munmap(memory, pages * PAGE_BYTES);
}

FRAME void eighty(size_t fifth)
{
	touch(4 * fifth);
}

FRAME void twenty(size_t fifth)
{
	touch(fifth);
}

FRAME long read_back(const volatile char *memory)
{
	struct rusage before, after;

	getrusage(RUSAGE_SELF, &before);
	for (size_t page = 0; page < MAJOR_FAULTS; page++)
		memory[page * PAGE_BYTES];
	getrusage(RUSAGE_SELF, &after);
	return after.ru_majflt - before.ru_majflt;
}

static char *map_evicted(const char *path)
{
	int fd = open(path, O_RDWR | O_CREAT, 0600);
	size_t size_bytes = MAJOR_FAULTS * PAGE_BYTES;

	if (posix_fallocate(fd, 0, (off_t)size_bytes) != 0 || fsync(fd) < 0)
		exit(1);
	posix_fadvise(fd, 0, 0, POSIX_FADV_DONTNEED);

	char *memory = mmap(NULL, size_bytes, PROT_READ, MAP_SHARED, fd, 0);

	madvise(memory, size_bytes, MADV_RANDOM);
	return memory;
}

int main(int argc, char **argv)
{
	/* Rounds of random length stay out of step with any period, and are below a huge page. */
	for (long left = argc > 1 ? atol(argv[1]) : 0, fifth; left > 0; left -= 5 * fifth) {
		fifth = 20 + random() % 100;
		eighty(fifth);
		twenty(fifth);
	}
	if (argc > 2)
		printf("%ld\n", read_back(map_evicted(argv[2])));
	return 0;
}
