/* The daemon's version, and its own use of CPU, memory and descriptors. */
#include <fcntl.h>
#include <glib.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "exporter/base/cleanup.h"
#include "exporter/base/clock.h"
#include "exporter/metrics/self.h"

enum {
	BUILD_INFO,
	CPU,
	START_TIME,
	VIRTUAL_MEMORY,
	RESIDENT_MEMORY,
	OPEN_FDS,
	MAX_FDS
};

static const struct metric_family process_families[] = {
	[BUILD_INFO] = {
		.name = "cpulens_build_info",
		.type = METRIC_GAUGE,
		.help = "Always 1. The labels name the build.",
		.labels = { "version", "revision" },
	},
	[CPU] = {
		.name = "process_cpu_seconds_total",
		.type = METRIC_COUNTER,
		.help = "CPU time that the daemon has used, in user space and in the kernel.",
	},
	[START_TIME] = {
		.name = "process_start_time_seconds",
		.type = METRIC_GAUGE,
		.help = "When the daemon started, since the Unix epoch.",
	},
	[VIRTUAL_MEMORY] = {
		.name = "process_virtual_memory_bytes",
		.type = METRIC_GAUGE,
		.help = "The size of the daemon's address space.",
	},
	[RESIDENT_MEMORY] = {
		.name = "process_resident_memory_bytes",
		.type = METRIC_GAUGE,
		.help = "The daemon's resident memory.",
	},
	[OPEN_FDS] = {
		.name = "process_open_fds",
		.type = METRIC_GAUGE,
		.help = "File descriptors that the daemon has open.",
	},
	[MAX_FDS] = {
		.name = "process_max_fds",
		.type = METRIC_GAUGE,
		.help = "The limit on the daemon's file descriptors.",
	},
	{ 0 },
};

/* This file reads /proc and not --path.procfs, in which the daemon may have another pid or none. */
void process_state_init(struct process_state *state)
{
	state->start_ns = clock_wall_ns();
	state->statm_fd = open("/proc/self/statm", O_RDONLY | O_CLOEXEC);
	state->fds_fd = open("/proc/self/fd", O_PATH | O_CLOEXEC);
}

void process_state_clear(struct process_state *state)
{
	fd_clear(&state->statm_fd);
	fd_clear(&state->fds_fd);
}

static void add_memory(struct metric_sink *sink, int statm_fd)
{
	double page_bytes = sysconf(_SC_PAGESIZE);
	char text[128] = "", *rest;

	if (pread(statm_fd, text, sizeof(text) - 1, 0) <= 0)
		return;
	metric_add(sink, VIRTUAL_MEMORY, NULL, g_ascii_strtoull(text, &rest, 10) * page_bytes);
	metric_add(sink, RESIDENT_MEMORY, NULL, g_ascii_strtoull(rest, NULL, 10) * page_bytes);
}

static void add_open_fds(struct metric_sink *sink, int fds_fd)
{
	struct stat status;

	/* From Linux 6.2 the directory's size is the count, which saves listing it. */
	if (fstat(fds_fd, &status) == 0 && status.st_size) {
		metric_add(sink, OPEN_FDS, NULL, status.st_size);
		return;
	}

	g_autoptr(GDir) directory = g_dir_open("/proc/self/fd", 0, NULL);
	int count = -1; /* for the directory's own */

	if (!directory)
		return;
	while (g_dir_read_name(directory))
		count++;
	metric_add(sink, OPEN_FDS, NULL, count);
}

static void process_collect(void *data, struct metric_sink *sink)
{
	const struct process_state *state = data;
	int64_t start_ms = state->start_ns / NS_PER_MS;
	struct rlimit limit;

	metric_add(sink, BUILD_INFO, METRIC_LABELS(CPULENS_VERSION, CPULENS_REVISION), 1);
	metric_add(sink, CPU, NULL, (double)clock() / CLOCKS_PER_SEC);
	metric_add(sink, START_TIME, NULL, start_ms / 1000.0);
	add_memory(sink, state->statm_fd);
	add_open_fds(sink, state->fds_fd);
	if (getrlimit(RLIMIT_NOFILE, &limit) == 0)
		metric_add(sink, MAX_FDS, NULL, limit.rlim_cur);
}

const struct self_metrics process_metrics = {
	.families = process_families,
	.collect = process_collect,
};
