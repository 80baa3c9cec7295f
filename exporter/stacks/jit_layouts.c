#include "exporter/stacks/jit_layouts.h"

#include <bpf/bpf.h>
#include <errno.h>

#include "exporter/base/clock.h"
#include "exporter/base/log.h"
#include "exporter/runtimes/procfs.h"
#include "exporter/runtimes/runtime.h"

#define STARTING_RETRY_NS (250 * NS_PER_MS)
/* After this a process with a layout is checked for life, and one without is forgotten. */
#define RECHECK_NS (60 * NS_PER_SECOND)
#define MAX_LOGGED_CAUSES 32
#define MAX_EXPECTED_NS (5 * NS_PER_SECOND)

struct process {
	struct job job;
	struct jit_layouts *layouts;
	struct process_ref ref;
	struct jit_layout layout; /* has a `runtime_id` once it is known */
	int64_t examined_ns;	  /* when the last job began */
	int64_t retry_ns; /* how long after that it may be tried again, if it was starting */
	bool is_running;
	bool is_outdated;

	/* The job owns these while it runs. */
	int procfs_fd;
	bool wants_layout;
	int result; /* of runtimes_describe_process(), or -ESRCH */
	struct jit_layout found;
	struct error err;
};

struct jit_layouts {
	struct probes *probes;
	int procfs_fd;
	struct work_queue *queue;
	GHashTable *processes; /* by `ref` */
	GHashTable *described; /* some of those, by pid */
	GHashTable *logged_causes;
	bool has_news;
};

static guint ref_hash(gconstpointer ref)
{
	return ((const struct process_ref *)ref)->pid;
}

static gboolean ref_equal(gconstpointer a, gconstpointer b)
{
	return memcmp(a, b, offsetof(struct process_ref, cgroup_id)) == 0;
}

struct jit_layouts *jit_layouts_new(struct probes *probes, int procfs_fd,
				    const struct work_queue_options *queues)
{
	struct jit_layouts *layouts = g_new(struct jit_layouts, 1);

	*layouts = (struct jit_layouts){
		probes,
		procfs_fd,
		work_queue_new("jit-layouts", NULL, queues),
		.processes = g_hash_table_new_full(ref_hash, ref_equal, NULL, g_free),
		.described = g_hash_table_new(NULL, NULL),
		.logged_causes = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
	};
	return layouts;
}

bool jit_layouts_free(struct jit_layouts *layouts)
{
	if (!work_queue_free(layouts->queue))
		return false;
	g_hash_table_unref(layouts->logged_causes);
	g_hash_table_unref(layouts->described);
	g_hash_table_unref(layouts->processes);
	g_free(layouts);
	return true;
}

static void job_run(struct job *job, struct worker *worker G_GNUC_UNUSED)
{
	struct process *process = (struct process *)job;
	AUTO_CLOSE int fd = procfs_open_process(process->procfs_fd, &process->ref);

	if (fd < 0)
		process->result = -ESRCH;
	else if (process->wants_layout)
		process->result = runtimes_describe_process(fd, &process->found, &process->err);
}

/* A host can run thousands of processes of one build, so each cause is logged once. */
static void report_unknown(const struct process *process)
{
	GHashTable *causes = process->layouts->logged_causes;

	if (g_hash_table_size(causes) < MAX_LOGGED_CAUSES &&
	    g_hash_table_add(causes, g_strdup(process->err.message)))
		log_warn("process %llu has only native frames and those of a perf map: %s",
			 process->ref.pid, process->err.message);
}

static void job_finish(struct job *job)
{
	struct process *process = (struct process *)job;
	struct jit_layouts *layouts = process->layouts;

	process->is_running = false;
	layouts->has_news = true;
	if (!process->wants_layout)
		return;
	if (process->result > 0) {
		process->layout = process->found;
		process->layout.start_stack = process->ref.start_stack;
		g_hash_table_insert(layouts->described, GUINT_TO_POINTER(process->ref.pid),
				    process);
		bpf_map_update_elem(probes_map_fd(layouts->probes, "jit_layouts"),
				    &(__u32){ process->ref.pid }, &process->layout, 0);
	} else if (process->result == -EAGAIN) {
		/* It may only pretend to be starting, so the tries thin out. */
		process->retry_ns =
			2 * MAX(process->retry_ns, clock_monotonic_ns() - process->examined_ns) +
			STARTING_RETRY_NS;
	} else if (process->result == -ENOTSUP) {
		report_unknown(process);
	}
}

static void examine(struct process *process)
{
	process->is_running = true;
	process->wants_layout = !process->layout.runtime_id || process->is_outdated;
	process->is_outdated = false;
	process->examined_ns = clock_monotonic_ns();
	work_queue_push(process->layouts->queue, &process->job);
}

const struct jit_layout *jit_layouts_find(struct jit_layouts *layouts,
					  const struct process_ref *ref)
{
	struct process *process = g_hash_table_lookup(layouts->processes, ref);

	if (!process && g_hash_table_size(layouts->processes) >= MAX_JIT_PROCESSES) {
		probes_count_limit(layouts->probes, LIMIT_JIT_PROCESSES);
		return NULL;
	}
	if (!process) {
		process = g_new(struct process, 1);
		*process = (struct process){ { job_run, job_finish, .cgroup_id = ref->cgroup_id },
					     layouts,
					     *ref,
					     .procfs_fd = layouts->procfs_fd };
		g_hash_table_insert(layouts->processes, &process->ref, process);
		examine(process);
	} else if (!process->is_running && process->result == -EAGAIN &&
		   clock_monotonic_ns() - process->examined_ns >= process->retry_ns) {
		examine(process);
	}
	return process->layout.runtime_id ? &process->layout : NULL;
}

const struct jit_layout *jit_layouts_of_pid(const struct jit_layouts *layouts, uint32_t pid,
					    struct process_ref *ret_ref)
{
	const struct process *process =
		g_hash_table_lookup(layouts->described, GUINT_TO_POINTER(pid));

	if (process)
		*ret_ref = process->ref;
	return process ? &process->layout : NULL;
}

void jit_layouts_renew(struct jit_layouts *layouts, uint32_t pid)
{
	struct process *process = g_hash_table_lookup(layouts->described, GUINT_TO_POINTER(pid));

	if (process)
		process->is_outdated = true;
}

bool jit_layouts_expects(struct jit_layouts *layouts, const struct process_ref *ref)
{
	const struct process *process = g_hash_table_lookup(layouts->processes, ref);

	return process && process->is_running && process->wants_layout &&
	       clock_monotonic_ns() - process->examined_ns < MAX_EXPECTED_NS;
}

bool jit_layouts_progress(struct jit_layouts *layouts)
{
	layouts->has_news = false;
	work_queue_finish_jobs(layouts->queue);
	return layouts->has_news;
}

/* Its pid may be another process's by now, and so may the probes' entry. */
static void withdraw(const struct process *process)
{
	int fd = probes_map_fd(process->layouts->probes, "jit_layouts");
	__u32 pid = process->ref.pid;
	struct jit_layout entry;

	if (g_hash_table_lookup(process->layouts->described, GUINT_TO_POINTER(pid)) == process)
		g_hash_table_remove(process->layouts->described, GUINT_TO_POINTER(pid));
	if (bpf_map_lookup_elem(fd, &pid, &entry) == 0 &&
	    entry.start_stack == process->ref.start_stack)
		bpf_map_delete_elem(fd, &pid);
}

static gboolean is_forgotten(gpointer ref G_GNUC_UNUSED, gpointer value, gpointer now_ns)
{
	struct process *process = value;
	bool is_due = *(int64_t *)now_ns - process->examined_ns >= RECHECK_NS;

	if (process->is_running)
		return false;
	/* A process that was starting may show no new stack, which would have it tried again. */
	if (process->result == -EAGAIN && !is_due &&
	    *(int64_t *)now_ns - process->examined_ns >= process->retry_ns)
		examine(process);
	if (!process->layout.runtime_id)
		return is_due;
	if (process->result == -ESRCH)
		withdraw(process);
	else if (is_due)
		examine(process);
	return !process->is_running && process->result == -ESRCH;
}

void jit_layouts_tick(struct jit_layouts *layouts)
{
	g_hash_table_foreach_remove(layouts->processes, is_forgotten,
				    &(int64_t){ clock_monotonic_ns() });
}
