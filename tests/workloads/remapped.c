/*
 * remapped WHAT: copies code to anonymous memory and moves that to where the code was, as programs
 * do to run from huge pages. Then one thread spins and one waits.
 *
 * WHAT is all the code of the `program` or of its C `library`, one `page` of the program, or the
 * `middle` of the library. `huge` is for a program whose code has a huge page to itself.
 */
#include <err.h>
#include <link.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "workload.h"

#define HUGE_PAGE_BYTES (2 << 20)

struct code {
	uintptr_t start, end;
};

/* Widens the one address in `data` to the segment that holds it. */
static int find_segment(struct dl_phdr_info *file, size_t size, void *data)
{
	struct code *code = data;

	(void)size;
	for (const ElfW(Phdr) *part = file->dlpi_phdr; part < file->dlpi_phdr + file->dlpi_phnum;
	     part++) {
		uintptr_t start = file->dlpi_addr + part->p_vaddr;

		if (part->p_type == PT_LOAD && code->start - start < part->p_memsz) {
			*code = (struct code){ start, start + part->p_memsz };
			return 1;
		}
	}
	return 0;
}

static void remap(struct code code, size_t page_bytes, int flags)
{
	char *start = (char *)(code.start & -page_bytes);
	size_t used_bytes = code.end - (uintptr_t)start;
	size_t size_bytes = (used_bytes + page_bytes - 1) & -page_bytes;
	char *copy = mmap(NULL, size_bytes, PROT_READ | PROT_WRITE,
			  MAP_PRIVATE | MAP_ANONYMOUS | flags, -1, 0);

	if (copy == MAP_FAILED)
		err(1, "mmap");
	memcpy(copy, start, flags ? used_bytes : size_bytes);
	__builtin___clear_cache(copy, copy + size_bytes);
	if (mprotect(copy, size_bytes, PROT_READ | PROT_EXEC) < 0 ||
	    mremap(copy, size_bytes, size_bytes, MREMAP_MAYMOVE | MREMAP_FIXED, start) ==
		    MAP_FAILED)
		err(1, "cannot move the copy");
}

FRAME int compare_slowly(const void *a, const void *b)
{
	burn(100000);
	return a < b;
}

FRAME void *wait_for_ever(void *unused)
{
	pause();
	return unused;
}

int main(int argc, char **argv)
{
	const char *what = argc > 1 ? argv[1] : "";
	int is_library = !strcmp(what, "library") || !strcmp(what, "middle"), items[8] = {};
	uintptr_t address = is_library ? (uintptr_t)qsort : (uintptr_t)compare_slowly;
	struct code code = { address, address + 1 };
	pthread_t waiter;

	if (strcmp(what, "page") != 0 && strcmp(what, "middle") != 0)
		dl_iterate_phdr(find_segment, &code);
	if (strcmp(what, "huge") == 0)
		remap(code, HUGE_PAGE_BYTES, MAP_HUGETLB);
	else
		remap(code, getpagesize(), 0);
	pthread_create(&waiter, NULL, wait_for_ever, NULL);
	puts("ready");
	fflush(stdout);
	for (;;)
		qsort(items, 8, sizeof(items[0]), compare_slowly);
}
