/* Any JIT compiler that lists its code in one of perf's formats: a perf map or a jitdump. */
#include <errno.h>
#include <sys/stat.h>

#include "exporter/base/clock.h"
#include "exporter/base/log.h"
#include "exporter/runtimes/perf_map/jit_file.h"
#include "exporter/runtimes/perf_map/jit_maps.h"
#include "exporter/runtimes/runtime.h"

/* How seldom we search a process's mappings for a jitdump, which is made before any code. */
#define SEARCH_INTERVAL_NS (60 * NS_PER_SECOND)

/* Indexes in a process's `fds` and `keys`. */
enum {
	PERF_MAP,
	JITDUMP
};

struct process_state {
	bool has_jitdump;
	int64_t searched_ns;
	bool has_warned;
};

/* Returns false if the files that are open may belong to another process by now. */
static bool open_files(struct runtime_process *process, int64_t now_ns)
{
	struct process_state *state = process->state;
	bool alive = process->process_fd >= 0;
	int fd = alive ? jit_open_perf_map(process->process_fd) :
			 jit_open_orphaned_perf_map(process->procfs_fd, process->ref);

	/* If the file has been deleted, we keep the old one: the process still writes to it. */
	if (fd >= 0) {
		fd_clear(&process->fds[PERF_MAP]);
		process->fds[PERF_MAP] = fd;
	}
	if (alive && process->fds[JITDUMP] < 0 &&
	    (state->has_jitdump || !state->searched_ns ||
	     now_ns - state->searched_ns > SEARCH_INTERVAL_NS)) {
		process->fds[JITDUMP] = jit_open_jitdump(process->process_fd);
		state->has_jitdump = process->fds[JITDUMP] >= 0;
		state->searched_ns = now_ns;
	}
	return alive || fd >= 0;
}

/* If a process is writing both files, we prefer its perf map, because V8 buffers its jitdump. */
static int choose_file(const struct runtime_process *process)
{
	struct stat dump, map;

	if (fstat(process->fds[JITDUMP], &dump) < 0)
		return PERF_MAP;
	if (fstat(process->fds[PERF_MAP], &map) < 0)
		return JITDUMP;
	return dump.st_mtime > map.st_mtime + 1 ? JITDUMP : PERF_MAP;
}

static void perf_map_symbolize(struct runtime_process *process, struct worker *worker,
			       GHashTable *frames)
{
	if (!process->state)
		process->state = g_new0(struct process_state, 1);

	struct process_state *state = process->state;
	bool may_be_reused = !open_files(process, clock_monotonic_ns());
	int chosen = choose_file(process);

	if (process->fds[chosen] < 0)
		return;

	g_autofree char *path =
		g_strdup_printf("the %s of process %llu",
				chosen == JITDUMP ? "jitdump" : "perf map", process->ref->pid);
	struct worker_file file = { process->keys[chosen], process->fds[chosen], -1, path };
	struct error err;
	int r = jit_maps_request(worker, &file, may_be_reused, frames, &err);

	if (r < 0 && r != -ECANCELED && !state->has_warned) {
		log_warn("%s; its JIT code has no names", err.message);
		state->has_warned = true;
	}
}

static bool perf_map_exists(int process_fd)
{
	AUTO_CLOSE int map_fd = jit_open_perf_map(process_fd);
	AUTO_CLOSE int dump_fd = jit_open_jitdump(process_fd);

	return map_fd >= 0 || dump_fd >= 0;
}

const struct runtime perf_map_runtime = {
	.name = "perf map",
	.frame_kind = FRAME_KIND_JIT,
	.symbolize_jit_code = perf_map_symbolize,
	.free_process_state = g_free,
	.has_jit_names = perf_map_exists,
};
