#include "exporter/runtimes/java/perf_data.h"

#include <string.h>

#define MAX_ENTRIES 2048
#define MAX_NAME_BYTES 64
#define MAJOR_VERSION 2

struct prologue {
	uint32_t magic;
	uint8_t byte_order, major_version, minor_version, is_accessible;
	uint32_t used_bytes, overflow_bytes;
	uint64_t changed_at;
	uint32_t first_entry, n_entries;
};

/* Its offsets are from its own start. */
struct entry {
	uint32_t size_bytes, name, vector_length;
	uint8_t type, flags, unit, variability;
	uint32_t data;
};

/* The collectors number their kinds of pause alike, but for Shenandoah. */
static const char *const names[PAUSE_COUNTERS] = {
	[PAUSE_YOUNG] = "sun.gc.collector.0.invocations",
	[PAUSE_FULL] = "sun.gc.collector.1.invocations",
	[PAUSE_CONCURRENT] = "sun.gc.collector.2.invocations",
	[PAUSE_BEGUN] = "sun.rt.safepoints",
	[PAUSE_TOTAL_NS] = "sun.rt.safepointTime",
	[PAUSE_ARRIVAL_NS] = "sun.rt.safepointSyncTime",
	[PAUSE_THREADS] = "java.threads.live",
};

static bool read_all(const struct memory *memory, uint64_t address, void *ret, size_t size_bytes)
{
	return memory->read(memory->context, address, ret, size_bytes) == size_bytes;
}

static bool begins_with(const struct memory *memory, uint64_t address, const char *prefix)
{
	char text[MAX_NAME_BYTES + 1] = "";

	memory->read(memory->context, address, text, MAX_NAME_BYTES);
	return g_str_has_prefix(text, prefix);
}

void perf_data_find_pauses(const struct memory *memory, uint64_t address, struct pause_clock *ret)
{
	struct prologue prologue;
	struct entry entry;
	bool has_other_kinds = false;

	*ret = (struct pause_clock){};
	if (!address || !read_all(memory, address, &prologue, sizeof(prologue)) ||
	    prologue.major_version != MAJOR_VERSION)
		return;
	address += prologue.first_entry;
	for (uint32_t i = 0; i < MIN(prologue.n_entries, MAX_ENTRIES) &&
			     read_all(memory, address, &entry, sizeof(entry));
	     i++, address += entry.size_bytes) {
		char name[MAX_NAME_BYTES + 1] = "";

		memory->read(memory->context, address + entry.name, name, MAX_NAME_BYTES);
		for (int counter = 0; counter < PAUSE_COUNTERS; counter++)
			if (g_str_equal(name, names[counter]))
				ret->addresses[counter] = address + entry.data;
		if (g_str_equal(name, "sun.gc.collector.1.name"))
			has_other_kinds = begins_with(memory, address + entry.data, "Shenandoah");
	}
	if (has_other_kinds)
		memset(ret->addresses, 0, PAUSE_KINDS * sizeof(ret->addresses[0]));
	for (int counter = 0; counter < PAUSE_COUNTERS; counter++)
		if (ret->addresses[counter])
			ret->readings[counter] =
				memory_number(memory, ret->addresses[counter], sizeof(uint64_t));
}
