#include "exporter/stacks/jit_names.h"

#include <errno.h>
#include <sys/stat.h>

#include "exporter/base/clock.h"
#include "exporter/base/log.h"
#include "exporter/runtimes/jit_file.h"
#include "exporter/stacks/lane.h"

#define MAX_PROCESSES 1024
/* An open file keeps its mount in use. */
#define IDLE_NS (60 * NS_PER_SECOND)
/* Between readings of one process's file, unless a profile is waiting. */
#define PAUSE_NS (500 * NS_PER_MS)
/* Between searches of a process's mappings. A jitdump is made before any code, so one is enough. */
#define SEARCH_NS (60 * NS_PER_SECOND)

struct process {
	struct job job;
	struct process_ref ref;
	struct jit_names *names;
	uint64_t key;	    /* never used again */
	GPtrArray *waiting; /* traces */
	GPtrArray *asked;   /* those of the job, or NULL while there is none */
	int64_t asked_ns;
	bool awaited;

	/* The job's. The files stay open, for the last samples of a process that exits. */
	int map_fd, dump_fd;
	int64_t searched_ns;
	bool told;
	GHashTable *frames; /* by address; NULL where there is no name */
};

struct jit_names {
	struct control *control;
	int procfs_fd;
	struct lane *lane;
	GHashTable *processes; /* by `ref` */
	uint64_t last_key;
};

static guint ref_hash(gconstpointer ref)
{
	return ((const struct process_ref *)ref)->pid;
}

static gboolean ref_equal(gconstpointer a, gconstpointer b)
{
	return memcmp(a, b, offsetof(struct process_ref, inner_pid)) == 0;
}

static void process_free(gpointer data)
{
	struct process *process = data;

	g_ptr_array_unref(process->waiting);
	fd_clear(&process->map_fd);
	fd_clear(&process->dump_fd);
	g_free(process);
}

struct jit_names *jit_names_new(struct control *control, int procfs_fd,
				const struct worker_options *options, int wake_fd)
{
	struct jit_names *names = g_new(struct jit_names, 1);

	*names = (struct jit_names){
		.control = control,
		.procfs_fd = procfs_fd,
		.lane = lane_new("jit", options, wake_fd),
		.processes = g_hash_table_new_full(ref_hash, ref_equal, NULL, process_free),
	};
	return names;
}

void jit_names_free(struct jit_names *names)
{
	/* A job that is stuck still has its process. */
	if (!lane_free(names->lane))
		return;
	g_hash_table_unref(names->processes);
	g_free(names);
}

/* Returns whether the process is still there. */
static bool open_files(struct process *process)
{
	AUTO_CLOSE int process_fd = jit_process_open(process->names->procfs_fd, &process->ref);
	int64_t now_ns = clock_monotonic_ns();

	if (process_fd < 0)
		return false;

	int fd = jit_open_perf_map(process_fd);

	/* One that has been deleted is still being written to. */
	if (fd >= 0) {
		fd_clear(&process->map_fd);
		process->map_fd = fd;
	}
	if (process->dump_fd < 0 &&
	    (!process->searched_ns || now_ns - process->searched_ns > SEARCH_NS)) {
		process->dump_fd = jit_open_jitdump(process_fd);
		process->searched_ns = now_ns;
	}
	return true;
}

/* Where a process writes both, its perf map is preferred, since V8 holds back its jitdump. */
static bool is_newer(int fd, int other_fd)
{
	struct stat file, other;

	return fstat(fd, &file) == 0 &&
	       (fstat(other_fd, &other) < 0 || file.st_mtime > other.st_mtime + 1);
}

static void name_run(struct job *job, struct worker *worker)
{
	struct process *process = (struct process *)job;
	bool gone = !open_files(process);
	bool dump = is_newer(process->dump_fd, process->map_fd);
	g_autofree char *path = g_strdup_printf("the %s of process %llu",
						dump ? "jitdump" : "perf map", process->ref.pid);
	struct worker_file file = { 2 * process->key + dump,
				    dump ? process->dump_fd : process->map_fd, -1, path };
	struct error err;

	if (file.fd < 0)
		return;

	int r = worker_name_jit_code(worker, &file, gone, process->frames, &err);

	/* A file that is cut short while it is being read kills the worker. */
	if (r == -EPIPE)
		r = worker_name_jit_code(worker, &file, gone, process->frames, &err);
	if (r < 0 && r != -ECANCELED && !process->told) {
		log_warn("%s; its JIT code has no names", err.message);
		process->told = true;
	}
}

static void name_finish(struct job *job)
{
	struct process *process = (struct process *)job;

	for (guint t = 0; t < process->asked->len; t++) {
		struct trace *trace = process->asked->pdata[t];

		trace->jit_frames = g_new0(struct frame *, trace->n_frames);
		trace->jit_state = JIT_DONE;
		for (uint32_t i = 0; i < trace->n_frames; i++) {
			struct frame *frame = g_hash_table_lookup(
				process->frames,
				GSIZE_TO_POINTER(raw_frame_address(trace->frames[i])));

			trace->jit_frames[i] = frame ? frame_ref(frame) : NULL;
		}
	}
	g_clear_pointer(&process->asked, g_ptr_array_unref);
	g_clear_pointer(&process->frames, g_hash_table_unref);
}

static GPtrArray *traces_list_new(void)
{
	return g_ptr_array_new_with_free_func((GDestroyNotify)trace_unref);
}

/* NULL at the limit. */
static struct process *find_process(struct jit_names *names, const struct process_ref *ref)
{
	struct process *process = g_hash_table_lookup(names->processes, ref);

	if (process || g_hash_table_size(names->processes) >= MAX_PROCESSES)
		return process;

	process = g_new(struct process, 1);
	*process = (struct process){
		.job = { name_run, name_finish, ref->cgroup_id },
		.ref = *ref,
		.names = names,
		.key = ++names->last_key,
		.waiting = traces_list_new(),
		.map_fd = -1,
		.dump_fd = -1,
	};
	g_hash_table_insert(names->processes, &process->ref, process);
	return process;
}

bool jit_names_prepare(struct jit_names *names, struct trace *trace)
{
	struct process *process =
		trace->jit_state == JIT_DONE ? NULL : find_process(names, &trace->process);

	if (!process) {
		trace->jit_state = JIT_DONE;
		return true;
	}
	if (trace->jit_state == JIT_ASKED)
		process->awaited = true;
	else
		g_ptr_array_add(process->waiting, trace_ref(trace));
	trace->jit_state = JIT_ASKED;
	return false;
}

static void send_process(gpointer ref G_GNUC_UNUSED, gpointer value, gpointer now_ns)
{
	struct process *process = value;
	struct jit_names *names = process->names;

	if (process->asked || !process->waiting->len ||
	    (!process->awaited && *(int64_t *)now_ns - process->asked_ns < PAUSE_NS))
		return;

	process->asked = process->waiting;
	process->waiting = traces_list_new();
	process->asked_ns = *(int64_t *)now_ns;
	process->awaited = false;
	process->frames = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)frame_unref);
	for (guint t = 0; t < process->asked->len; t++) {
		const struct trace *trace = process->asked->pdata[t];

		for (uint32_t i = 0; i < trace->n_frames; i++)
			if (raw_frame_address(trace->frames[i]))
				g_hash_table_insert(
					process->frames,
					GSIZE_TO_POINTER(raw_frame_address(trace->frames[i])),
					NULL);
	}

	__atomic_fetch_add(&names->control->jit[process->ref.pid % JIT_SLOTS].epoch, 1,
			   __ATOMIC_SEQ_CST);
	lane_push(names->lane, &process->job);
}

void jit_names_send(struct jit_names *names)
{
	g_hash_table_foreach(names->processes, send_process, &(int64_t){ clock_monotonic_ns() });
}

void jit_names_receive(struct jit_names *names)
{
	lane_finish_jobs(names->lane);
}

static gboolean is_idle(gpointer ref G_GNUC_UNUSED, gpointer value, gpointer now_ns)
{
	const struct process *process = value;

	return !process->asked && !process->waiting->len &&
	       *(int64_t *)now_ns - process->asked_ns > IDLE_NS;
}

void jit_names_sweep(struct jit_names *names)
{
	g_hash_table_foreach_remove(names->processes, is_idle, &(int64_t){ clock_monotonic_ns() });
}
