/* The host's own clocks of how its CPUs were used, and of how long its tasks were short of things.
 */
#pragma once

#include <glib.h>
#include <stdint.h>

#define HOST_MAX_CORES 8192

enum host_time {
	HOST_USED, /* these two are for each CPU */
	HOST_STEAL,
	HOST_CPU_PRESSURE, /* these are the time in which some task waited */
	HOST_IO_PRESSURE,
	HOST_MEMORY_PRESSURE,
	HOST_TIMES,
};

/* The values of their `reason`. The last is NULL. */
extern const char *const host_time_names[HOST_TIMES + 1];

struct host_reading {
	enum host_time time;
	uint32_t core;
	uint64_t total_ns;
};

/* These append each `struct host_reading` that the text of /proc/stat, or of a pressure file, has.
 */
void host_times_parse_stat(const char *text, uint64_t tick_ns, GArray *ret);
void host_times_parse_pressure(const char *text, enum host_time time, GArray *ret);
