#include "exporter/stacks/thread_contexts.h"

#include <bpf/bpf.h>

#include "exporter/base/clock.h"
#include "exporter/runtimes/procfs.h"
#include "exporter/runtimes/thread_context.h"

#define FIRST_PAUSE_NS (NS_PER_SECOND / 2)
#define PAUSE_GROWTH 8
#define MAX_PAUSE_NS (600 * NS_PER_SECOND)
#define MAX_UNSEEN_NS (60 * NS_PER_SECOND) /* after it was due */

struct process {
	struct job job;
	struct thread_contexts *contexts;
	uint32_t pid;
	char comm[COMM_BYTES]; /* a new one is a sign of exec */
	int64_t due_ns, pause_ns;
	bool is_running, is_published, is_new;

	/* The job owns these while it runs. */
	bool has_exited, has_place;
	struct thread_context_place place;
	int64_t age_ns; /* at the first look, less any time that the host has been suspended */
};

struct thread_contexts {
	struct probes *probes;
	int procfs_fd;
	struct work_queue *queue;
	GHashTable *processes; /* by pid */
};

struct thread_contexts *thread_contexts_new(struct probes *probes, int procfs_fd,
					    const struct work_queue_options *queues)
{
	struct thread_contexts contexts = { probes, procfs_fd,
					    work_queue_new("thread-contexts", NULL, queues),
					    g_hash_table_new_full(NULL, NULL, NULL, g_free) };

	return g_memdup2(&contexts, sizeof(contexts));
}

bool thread_contexts_free(struct thread_contexts *contexts)
{
	if (!work_queue_free(contexts->queue))
		return false;
	g_hash_table_unref(contexts->processes);
	g_free(contexts);
	return true;
}

static void schedule(struct process *process, int64_t now_ns)
{
	process->due_ns = now_ns + process->pause_ns;
	process->pause_ns = MIN(process->pause_ns * PAUSE_GROWTH, MAX_PAUSE_NS);
}

static void job_run(struct job *job, struct worker *worker G_GNUC_UNUSED)
{
	struct process *process = (struct process *)job;
	AUTO_CLOSE int fd = procfs_open_pid(process->contexts->procfs_fd, process->pid);

	process->has_exited = fd < 0;
	process->has_place = fd >= 0 && thread_context_find(fd, &process->place);
	if (process->is_new && fd >= 0)
		process->age_ns = clock_monotonic_ns() - procfs_start_ns(fd);
}

static void job_finish(struct job *job)
{
	struct process *process = (struct process *)job;
	int fd = probes_map_fd(process->contexts->probes, "thread_contexts");

	if (process->has_place)
		bpf_map_update_elem(fd, &process->pid, &process->place, 0);
	else if (process->is_published)
		bpf_map_delete_elem(fd, &process->pid);
	process->is_published = process->has_place;
	process->is_running = false;
	/* Programs load their libraries early, so one that was old when we met it can wait. */
	if (process->is_new && process->age_ns > process->pause_ns) {
		process->pause_ns = MIN(process->age_ns, MAX_PAUSE_NS);
		schedule(process, clock_monotonic_ns());
	}
	process->is_new = false;
}

static void examine(struct process *process, uint64_t cgroup_id, int64_t now_ns)
{
	process->job = (struct job){ job_run, job_finish, .cgroup_id = cgroup_id };
	process->is_running = true;
	schedule(process, now_ns);
	work_queue_push(process->contexts->queue, &process->job);
}

void thread_contexts_note(struct thread_contexts *contexts, const struct origin *origin,
			  int64_t now_ns)
{
	gpointer key = GUINT_TO_POINTER(origin->pid);
	struct process *process = g_hash_table_lookup(contexts->processes, key);

	if (!process && g_hash_table_size(contexts->processes) >= MAX_THREAD_CONTEXTS) {
		probes_count_limit(contexts->probes, LIMIT_SPANS);
		return;
	}
	if (!process) {
		process = g_new(struct process, 1);
		*process = (struct process){ .contexts = contexts,
					     .pid = origin->pid,
					     .is_new = true };
		g_hash_table_insert(contexts->processes, key, process);
	}
	if (process->is_running)
		return;
	if (!process->pause_ns || memcmp(process->comm, origin->comm, COMM_BYTES) != 0)
		process->pause_ns = FIRST_PAUSE_NS;
	else if (now_ns < process->due_ns)
		return;
	memcpy(process->comm, origin->comm, COMM_BYTES);
	examine(process, origin->cgroup_id, now_ns);
}

void thread_contexts_progress(struct thread_contexts *contexts)
{
	work_queue_finish_jobs(contexts->queue);
}

/* A process that publishes is never forgotten while it lives, however seldom it runs. */
static gboolean is_forgotten(gpointer pid G_GNUC_UNUSED, gpointer value, gpointer now_ns)
{
	struct process *process = value;
	int64_t overdue_ns = *(int64_t *)now_ns - process->due_ns;

	if (process->is_running)
		return false;
	if (!process->is_published)
		return process->has_exited || overdue_ns > MAX_UNSEEN_NS;
	if (overdue_ns > 0)
		examine(process, process->job.cgroup_id, *(int64_t *)now_ns);
	return false;
}

void thread_contexts_sweep(struct thread_contexts *contexts, int64_t now_ns)
{
	g_hash_table_foreach_remove(contexts->processes, is_forgotten, &now_ns);
}
