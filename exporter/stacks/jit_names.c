#include "exporter/stacks/jit_names.h"

#include <errno.h>
#include <sys/stat.h>

#include "exporter/base/clock.h"
#include "exporter/base/descriptors.h"
#include "exporter/base/log.h"
#include "exporter/runtimes/perf_map/jit_file.h"
#include "exporter/worker/work_queue.h"

#define MAX_PROCESSES 4096
#define DESCRIPTORS_PER_PROCESS 2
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

	/*
	 * The job's. Within the budget the files stay open, for the last samples of a process that
	 * exits. They keep their mounts busy, so they are closed as soon as those have their names.
	 */
	bool may_keep_files;
	int map_fd, dump_fd;
	bool gone; /* or idle for so long that it counts as gone */
	bool has_files, has_dump;
	int64_t searched_ns;
	bool told;
	GHashTable *frames; /* by address; NULL where there is no name */
};

struct jit_names {
	struct probes *probes;
	int procfs_fd;
	struct work_queue *queue;
	GHashTable *processes; /* by `ref` */
	GHashTable *due;       /* the set of those that have traces waiting */
	uint64_t last_key;
	unsigned int n_keeping, max_keeping; /* processes that may keep their files open */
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

struct jit_names *jit_names_new(struct probes *probes, int procfs_fd,
				const struct worker_options *options, int wake_fd)
{
	struct jit_names *names = g_new(struct jit_names, 1);

	*names = (struct jit_names){
		.probes = probes,
		.procfs_fd = procfs_fd,
		.queue = work_queue_new("jit", options, wake_fd),
		.processes = g_hash_table_new_full(ref_hash, ref_equal, NULL, process_free),
		.due = g_hash_table_new(NULL, NULL),
		.max_keeping = descriptors_allowed(DESCRIPTORS_JIT_FILES,
						   DESCRIPTORS_PER_PROCESS * MAX_PROCESSES) /
			       DESCRIPTORS_PER_PROCESS,
	};
	return names;
}

bool jit_names_free(struct jit_names *names)
{
	/* A job that is stuck still has its process. */
	if (!work_queue_free(names->queue))
		return false;
	g_hash_table_unref(names->due);
	g_hash_table_unref(names->processes);
	g_free(names);
	return true;
}

/* Returns false if the files that are open may be another process's by now. */
static bool open_files(struct process *process, int process_fd)
{
	int fd = process_fd >= 0 ? jit_open_perf_map(process_fd) :
				   jit_open_left_perf_map(process->names->procfs_fd, &process->ref);
	int64_t now_ns = clock_monotonic_ns();

	/* One that has been deleted is still being written to. */
	if (fd >= 0) {
		fd_clear(&process->map_fd);
		process->map_fd = fd;
	}
	if (process_fd >= 0 && process->dump_fd < 0 &&
	    (process->has_dump || !process->searched_ns ||
	     now_ns - process->searched_ns > SEARCH_NS)) {
		process->dump_fd = jit_open_jitdump(process_fd);
		process->has_dump = process->dump_fd >= 0;
		process->searched_ns = now_ns;
	}
	return process_fd >= 0 || fd >= 0;
}

/* Where a process writes both, its perf map is preferred, since V8 holds back its jitdump. */
static bool is_newer(int fd, int other_fd)
{
	struct stat file, other;

	return fstat(fd, &file) == 0 &&
	       (fstat(other_fd, &other) < 0 || file.st_mtime > other.st_mtime + 1);
}

static void look_up(struct process *process, int process_fd, struct worker *worker)
{
	bool doubtful = !open_files(process, process_fd);
	bool dump = is_newer(process->dump_fd, process->map_fd);
	g_autofree char *path = g_strdup_printf("the %s of process %llu",
						dump ? "jitdump" : "perf map", process->ref.pid);
	struct worker_file file = { 2 * process->key + dump,
				    dump ? process->dump_fd : process->map_fd, -1, path };
	struct error err;

	process->has_files = file.fd >= 0;
	if (file.fd < 0)
		return;

	int r = worker_name_jit_code(worker, &file, doubtful, process->frames, &err);

	if (r < 0 && r != -ECANCELED && !process->told) {
		log_warn("%s; its JIT code has no names", err.message);
		process->told = true;
	}
}

/* A job with no traces only looks whether the process lives, or closes its files if it did not. */
static void job_run(struct job *job, struct worker *worker)
{
	struct process *process = (struct process *)job;
	AUTO_CLOSE int process_fd = jit_process_open(process->names->procfs_fd, &process->ref);
	bool named_last_samples = process->gone && !process->asked->len;

	if (process->asked->len)
		look_up(process, process_fd, worker);
	if (named_last_samples || !process->may_keep_files) {
		fd_clear(&process->map_fd);
		fd_clear(&process->dump_fd);
	}
	process->gone = process_fd < 0;
}

static void job_finish(struct job *job)
{
	struct process *process = (struct process *)job;

	if (process->may_keep_files && process->map_fd < 0 && process->dump_fd < 0) {
		process->may_keep_files = false;
		process->names->n_keeping--;
	} else if (!process->may_keep_files && process->has_files) {
		probes_count_limit(process->names->probes, LIMIT_DESCRIPTORS);
	}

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

	if (process)
		return process;
	if (g_hash_table_size(names->processes) >= MAX_PROCESSES) {
		probes_count_limit(names->probes, LIMIT_JIT_PROCESSES);
		return NULL;
	}

	process = g_new(struct process, 1);
	*process = (struct process){
		.job = { job_run, job_finish, .cgroup_id = ref->cgroup_id },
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
	if (process->waiting->len)
		g_hash_table_add(names->due, process);
	trace->jit_state = JIT_ASKED;
	return false;
}

static void start_job(struct process *process)
{
	struct jit_names *names = process->names;

	process->asked = process->waiting;
	process->waiting = traces_list_new();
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
	if (!process->may_keep_files && names->n_keeping < names->max_keeping) {
		process->may_keep_files = true;
		names->n_keeping++;
	}
	work_queue_push(names->queue, &process->job);
}

static gboolean send_process(gpointer key, gpointer value G_GNUC_UNUSED, gpointer now_ns)
{
	struct process *process = key;
	struct control *control = probes_control(process->names->probes);

	if (process->asked ||
	    (!process->awaited && *(int64_t *)now_ns - process->asked_ns < PAUSE_NS))
		return false;

	process->asked_ns = *(int64_t *)now_ns;
	process->awaited = false;
	__atomic_fetch_add(&control->jit[process->ref.pid % JIT_SLOTS].epoch, 1, __ATOMIC_SEQ_CST);
	start_job(process);
	return true;
}

void jit_names_send(struct jit_names *names)
{
	g_hash_table_foreach_remove(names->due, send_process, &(int64_t){ clock_monotonic_ns() });
}

void jit_names_receive(struct jit_names *names)
{
	work_queue_finish_jobs(names->queue);
}

void jit_names_tick(struct jit_names *names, int64_t now_ns)
{
	g_autoptr(GArray) ended = g_array_new(false, false, sizeof(uint64_t));
	struct process *process;
	GHashTableIter iterator;

	g_hash_table_iter_init(&iterator, names->processes);
	while (g_hash_table_iter_next(&iterator, NULL, (gpointer *)&process)) {
		if (process->asked || process->waiting->len)
			continue;
		if (now_ns - process->asked_ns > IDLE_NS)
			process->gone = true;
		if (process->may_keep_files) {
			start_job(process);
		} else if (process->gone) {
			g_array_append_vals(
				ended, (uint64_t[]){ 2 * process->key, 2 * process->key + 1 }, 2);
			g_hash_table_iter_remove(&iterator);
		}
	}
	if (ended->len)
		work_queue_forget(names->queue, ended);
}
