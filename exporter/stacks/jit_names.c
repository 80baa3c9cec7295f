#include "exporter/stacks/jit_names.h"

#include "exporter/base/clock.h"
#include "exporter/base/descriptors.h"
#include "exporter/runtimes/jit_process.h"

/* A process that has had no JIT sample for this long is forgotten. */
#define IDLE_NS (60 * NS_PER_SECOND)
/* The least time between two lookups for one process, unless a trace is asked for again. */
#define PAUSE_NS (500 * NS_PER_MS)

struct process {
	struct job job;
	struct process_ref ref;
	struct jit_names *names;
	GPtrArray *waiting; /* the traces for the next job */
	GPtrArray *asked;   /* the traces of the current job, or NULL if there is none */
	int64_t asked_ns;
	bool is_urgent;

	/*
	 * The job owns the rest while it runs. If the budget allows, the runtimes' files stay open,
	 * so that we can symbolize the last samples of a process that exits. Open files keep their
	 * mounts busy, so we close them as soon as that is done.
	 */
	struct jit_process *runtimes;
	bool may_keep_files;
	bool used_files;
	bool gone;	    /* it has exited, or has been idle for IDLE_NS */
	GHashTable *frames; /* by address; NULL where there is no name */
};

struct jit_names {
	struct control *control;
	int procfs_fd;
	struct work_queue *queue;
	GHashTable *processes; /* by `ref` */
	GHashTable *due;       /* the set of processes that have traces waiting */
	uint64_t last_serial;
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
	jit_process_free(process->runtimes);
	g_free(process);
}

struct jit_names *jit_names_new(struct control *control, int procfs_fd,
				const struct worker_options *options,
				const struct work_queue_options *queues)
{
	struct jit_names *names = g_new(struct jit_names, 1);
	unsigned int n_files = jit_process_max_files();

	*names = (struct jit_names){
		.control = control,
		.procfs_fd = procfs_fd,
		.queue = work_queue_new("jit", options, queues),
		.processes = g_hash_table_new_full(ref_hash, ref_equal, NULL, process_free),
		.due = g_hash_table_new(NULL, NULL),
		.max_keeping =
			descriptors_allowed(DESCRIPTORS_JIT_FILES, n_files * MAX_JIT_PROCESSES) /
			n_files,
	};
	return names;
}

bool jit_names_free(struct jit_names *names)
{
	/* A job that is stuck still uses its process. */
	if (!work_queue_free(names->queue))
		return false;
	g_hash_table_unref(names->due);
	g_hash_table_unref(names->processes);
	g_free(names);
	return true;
}

static void count_limit(struct jit_names *names, enum limit limit)
{
	__atomic_fetch_add(&names->control->limits_reached[limit], 1, __ATOMIC_RELAXED);
}

/* A job with no traces checks whether the process is alive, or closes its files if it was not. */
static void job_run(struct job *job, struct worker *worker)
{
	struct process *process = (struct process *)job;
	bool had_last_samples = process->gone && !process->asked->len;

	process->gone = !jit_process_symbolize(process->runtimes, worker, process->frames);
	process->used_files = jit_process_has_open_files(process->runtimes);
	if (had_last_samples || !process->may_keep_files)
		jit_process_close_files(process->runtimes);
}

static void job_finish(struct job *job)
{
	struct process *process = (struct process *)job;

	if (process->may_keep_files && !jit_process_has_open_files(process->runtimes)) {
		process->may_keep_files = false;
		process->names->n_keeping--;
	} else if (!process->may_keep_files && process->used_files) {
		count_limit(process->names, LIMIT_DESCRIPTORS);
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

/* Adds the process if it is new. Returns NULL at the limit. */
static struct process *find_process(struct jit_names *names, const struct process_ref *ref)
{
	struct process *process = g_hash_table_lookup(names->processes, ref);

	if (process)
		return process;
	if (g_hash_table_size(names->processes) >= MAX_JIT_PROCESSES) {
		count_limit(names, LIMIT_JIT_PROCESSES);
		return NULL;
	}

	process = g_new(struct process, 1);
	*process = (struct process){
		.job = { job_run, job_finish, .cgroup_id = ref->cgroup_id },
		.ref = *ref,
		.names = names,
		.waiting = traces_list_new(),
		.runtimes = jit_process_new(names->procfs_fd, ref, ++names->last_serial),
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
		process->is_urgent = true;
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
	struct control *control = process->names->control;

	if (process->asked ||
	    (!process->is_urgent && *(int64_t *)now_ns - process->asked_ns < PAUSE_NS))
		return false;

	process->asked_ns = *(int64_t *)now_ns;
	process->is_urgent = false;
	__atomic_fetch_add(&control->jit[process->ref.pid % JIT_SLOTS].epoch, 1, __ATOMIC_SEQ_CST);
	start_job(process);
	return true;
}

void jit_names_send(struct jit_names *names, int64_t now_ns)
{
	g_hash_table_foreach_remove(names->due, send_process, &now_ns);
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
			jit_process_list_keys(process->runtimes, ended);
			g_hash_table_iter_remove(&iterator);
		}
	}
	if (ended->len)
		work_queue_forget(names->queue, ended);
}
