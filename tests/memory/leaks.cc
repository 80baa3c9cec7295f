// leaks MODE: prints "ready" once it runs, and for each line of input how many bytes it has leaked.
// The functions that leak begin with keep_, and all others give back what they take.
#include <malloc.h>
#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <new>
#include <string>
#include <thread>
#include <vector>

#include "tests/workloads/workload.h"

static const size_t SMALL = 1000, BLOCK = 16384, PAGE = 4096;
static std::atomic<size_t> leaked;
static void *volatile sink;
static volatile size_t too_much = size_t(1) << 46;

static void *anonymous(size_t size)
{
	return mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

FRAME void churn()
{
	std::vector<char> buffer(100 * SMALL);

	sink = buffer.data();
}

FRAME void keep_entry(bool is_mended)
{
	char *entry = new char[SMALL]();

	sink = entry;
	if (is_mended)
		delete[] entry;
	else
		leaked += SMALL;
}

// Each is held for some milliseconds.
FRAME void in_flight()
{
	static std::string requests[8];
	static size_t next;

	std::string(10 * SMALL, 'x').swap(requests[next++ % 8]);
}

#define WAY(name, ...)       \
	FRAME void name()    \
	{                    \
		__VA_ARGS__; \
	}

struct alignas(256) Aligned {
	char bytes[BLOCK];
};

static std::atomic<void *> passed;

WAY(keep_malloc, sink = malloc(BLOCK))
WAY(keep_calloc, sink = calloc(4, BLOCK / 4))
WAY(keep_realloc, sink = malloc(SMALL); sink = realloc(sink, BLOCK))
WAY(keep_failed_realloc, sink = malloc(BLOCK); if (realloc(sink, too_much << 16)) abort())
WAY(keep_posix_memalign, void *block; if (!posix_memalign(&block, 256, BLOCK)) sink = block)
WAY(keep_new, sink = new char[BLOCK])
WAY(keep_aligned_new, sink = new Aligned)
WAY(keep_nothrow_new, sink = new (std::nothrow) char[BLOCK])
WAY(keep_mmap, sink = anonymous(BLOCK))
WAY(keep_mremap, sink = mremap(anonymous(PAGE), PAGE, BLOCK, MREMAP_MAYMOVE))
WAY(keep_both_ends, char *all = (char *)anonymous(3 * BLOCK); munmap(all + BLOCK / 2, 2 * BLOCK))
WAY(give_free, sink = malloc(BLOCK); free(sink))
WAY(give_large, sink = malloc(40 << 20); free(sink))
WAY(give_delete, sink = new char[BLOCK]; delete[](char *) sink)
WAY(give_sized, sink = operator new(BLOCK); operator delete(sink, BLOCK))
WAY(give_aligned, sink = new Aligned; delete (Aligned *)sink)
WAY(give_munmap, munmap(anonymous(BLOCK), BLOCK))
WAY(give_elsewhere, free(passed.exchange(malloc(BLOCK))))
WAY(
	give_up, try { sink = operator new(too_much << 16); } catch (const std::bad_alloc &){})

static void every_way()
{
	for (auto way :
	     { keep_malloc, keep_calloc, keep_realloc, keep_failed_realloc, keep_posix_memalign,
	       keep_new, keep_aligned_new, keep_nothrow_new, keep_mmap, keep_mremap, keep_both_ends,
	       give_free, give_large, give_delete, give_sized, give_aligned, give_munmap,
	       give_elsewhere, give_up })
		way();
	leaked += BLOCK;
	usleep(10000);
	std::thread([] { free(passed.exchange(nullptr)); }).join();
}

static void serve(bool is_mended)
{
	churn();
	in_flight();
	keep_entry(is_mended);
	usleep(2000);
}

FRAME void keep_objects(int count, size_t size)
{
	for (int i = 0; i < count; i++)
		sink = memset(malloc(size), 1, size);
	leaked += count * size;
}

static std::atomic<int> n_asked;

int main(int, char **argv)
{
	const std::map<std::string, void (*)()> modes = {
		{ "leak", [] { serve(false); } },
		{ "mended", [] { serve(true); } },
		{ "ways", every_way },
		{ "busy", [] { sink = malloc(64), free(sink), leaked++; } },
		{ "million",
		  [] {
			  n_asked &&leaked < 48000000 ? keep_objects(1000, 24) : (void)usleep(1000);
		  } },
		{ "grow", [] { keep_objects(4, 64 << 10), usleep(20000); } },
	};

	std::thread([] {
		for (char byte; read(0, &byte, 1) == 1; n_asked++)
			dprintf(1, "%zu\n", leaked.load());
	}).detach();
	dprintf(1, "ready\n");
	for (auto round = modes.at(argv[1]);;)
		round();
}
