#include "exporter/sources/host/host_times.h"

#include <string.h>

#include "exporter/base/clock.h"

const char *const host_time_names[HOST_TIMES + 1] = { "used", "steal", "cpu_pressure",
						      "io_pressure", "memory_pressure" };

/* The columns of a CPU's line. A guest's time is in the first two already. */
enum {
	USER,
	NICE,
	SYSTEM,
	IDLE,
	IOWAIT,
	IRQ,
	SOFTIRQ,
	STEAL,
	COLUMNS
};

void host_times_parse_stat(const char *text, uint64_t tick_ns, GArray *ret)
{
	for (const char *line = text; (line = strstr(line, "\ncpu")); line++) {
		char *rest;
		uint64_t core = g_ascii_strtoull(line + strlen("\ncpu"), &rest, 10), ticks[COLUMNS];

		if (!g_ascii_isdigit(line[strlen("\ncpu")]) || core >= HOST_MAX_CORES)
			continue;
		for (int column = 0; column < COLUMNS; column++)
			ticks[column] = g_ascii_strtoull(rest, &rest, 10);

		uint64_t used =
			ticks[USER] + ticks[NICE] + ticks[SYSTEM] + ticks[IRQ] + ticks[SOFTIRQ];
		struct host_reading both[] = { { HOST_USED, core, used * tick_ns },
					       { HOST_STEAL, core, ticks[STEAL] * tick_ns } };

		g_array_append_vals(ret, both, G_N_ELEMENTS(both));
	}
}

void host_times_parse_pressure(const char *text, enum host_time time, GArray *ret)
{
	const char *total = g_str_has_prefix(text, "some ") ? strstr(text, "total=") : NULL;

	if (!total)
		return;

	/* Whole milliseconds are enough, and take less room in the history. */
	uint64_t ms = g_ascii_strtoull(total + strlen("total="), NULL, 10) / 1000;

	g_array_append_vals(ret, &(struct host_reading){ time, 0, ms * NS_PER_MS }, 1);
}
