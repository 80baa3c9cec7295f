#include "exporter/sources/offcpu/coroutines/sampler.h"

#include <errno.h>
#include <fcntl.h>

#include "exporter/base/descriptors.h"
#include "exporter/runtimes/procfs.h"
#include "exporter/worker/job_scheduler.h"

#define MAX_PROCESSES 512

/* Looks come at random, so that they do not fall into step with a program's timers. */
#define LOOK_JITTER_NS (10 * NS_PER_MS)

/*
 * A process's budget, in pages. It earns some with time, and some for the CPU that it uses itself.
 * One that has overspent gets no look until it has made up for that.
 */
#define PAGES_PER_SECOND 300.0
#define PAGES_PER_CPU_SECOND 400.0
#define MAX_SAVED_PAGES 16384.0
/* If more processes than this are running, they share what so many would earn with time. */
#define FULLY_PAID_PROCESSES 16

#define FOLLOW_UPS_PER_SECOND 3.0
#define MAX_SAVED_FOLLOW_UPS 60.0

/* A process that has kept the thread waiting rests for ten times as long. */
#define SLOW_LOOK_NS (500 * NS_PER_MS)
#define REST_FACTOR 10

struct sampled_process {
	uint32_t pid;
	char *cgroup;
	const struct coroutine_runtime *runtime;
	GBytes *description;
	struct wait_log *log;
	gint has_ended;

	/* Under the sampler's lock. */
	bool is_in_use;		  /* by a thread */
	GDestroyNotify free_data; /* set once it has been removed */

	/* These belong to the thread that uses it. */
	int memory_fd;
	void *state;
	clockid_t cpu_clock;
	int64_t cpu_ns;		      /* by that clock, at the last look */
	int64_t paid_ns, paid_cpu_ns; /* up to when it has earned */
	double pages, follow_ups;
	int64_t rests_until_ns, follow_up_ns;
};

struct sampler {
	int procfs_fd;
	unsigned int max_processes;
	gssize size_bytes; /* of all the logs */

	GMutex lock;
	GCond changed;
	GPtrArray *processes; /* with those that have been removed, but are still in use */
	GThread *thread;      /* any other one has been given up, and exits when it can */
	unsigned int n_threads;
	struct sampled_process *current; /* what `thread` is reading, or NULL */
	int64_t current_since_ns;
	GPtrArray *stuck;	/* the processes that other threads are still reading */
	unsigned int n_running; /* how many had run before the last round of looks */
};

struct sampler *sampler_new(const char *procfs)
{
	struct sampler *sampler = g_new0(struct sampler, 1);

	sampler->procfs_fd = open(procfs, O_PATH | O_CLOEXEC);
	sampler->max_processes = descriptors_allowed(DESCRIPTORS_SAMPLED_PROCESSES, MAX_PROCESSES);
	sampler->processes = g_ptr_array_new();
	sampler->stuck = g_ptr_array_new();
	g_mutex_init(&sampler->lock);
	g_cond_init(&sampler->changed);
	return sampler;
}

/* The descriptor stays with this address space, so it reads nothing after an exec or an exit. */
static bool attach(const struct sampler *sampler, struct sampled_process *process)
{
	AUTO_CLOSE int fd = procfs_open_pid(sampler->procfs_fd, process->pid);

	process->memory_fd = openat(fd, "mem", O_RDONLY | O_CLOEXEC);
	if (process->memory_fd < 0)
		return false;

	g_autoptr(GString) maps = procfs_read(fd, "maps");

	process->state = process->runtime->attach(process->description, maps->str,
						  process->memory_fd, process->log);
	return process->state;
}

/* `share` is of the full pay for time. Returns the pages that it has earned by using the CPU. */
static double earn(struct sampled_process *process, int64_t now_ns, int64_t cpu_ns, double share)
{
	double seconds = (double)(now_ns - process->paid_ns) / NS_PER_SECOND;
	double for_cpu =
		process->paid_cpu_ns ?
			PAGES_PER_CPU_SECOND * (cpu_ns - process->paid_cpu_ns) / NS_PER_SECOND :
			0;

	process->pages =
		MIN(process->pages + for_cpu + share * PAGES_PER_SECOND * seconds, MAX_SAVED_PAGES);
	process->follow_ups = MIN(process->follow_ups + share * FOLLOW_UPS_PER_SECOND * seconds,
				  MAX_SAVED_FOLLOW_UPS);
	process->paid_ns = now_ns;
	process->paid_cpu_ns = cpu_ns;
	return CLAMP(for_cpu, 0, MAX_SAVED_PAGES);
}

static bool run_look(struct sampled_process *process, struct look *look)
{
	if (!process->runtime->look(process->state, look))
		return false;
	process->pages -= look->n_pages;
	process->follow_up_ns = process->follow_ups >= 1 ? look->follow_up_ns : 0;
	return true;
}

/* Returns false once the process has gone. */
static bool look_regularly(struct sampled_process *process, struct look *look, double share)
{
	struct timespec cpu;

	if (clock_gettime(process->cpu_clock, &cpu) < 0)
		return false;

	int64_t cpu_ns = cpu.tv_sec * NS_PER_SECOND + cpu.tv_nsec;

	look->spare_pages = earn(process, look->now_ns, cpu_ns, share);
	look->has_run = cpu_ns != process->cpu_ns;
	process->follow_up_ns = 0;
	if (process->pages < 0)
		return true;
	process->cpu_ns = cpu_ns;
	if (!run_look(process, look))
		return false;
	wait_log_advance(process->log, look->now_ns);
	return true;
}

/* Returns whether the process had run. */
static bool visit(const struct sampler *sampler, struct sampled_process *process, struct look look,
		  double share)
{
	bool is_alive;

	process->follow_ups -= look.is_follow_up;
	if (look.is_follow_up)
		is_alive = run_look(process, &look);
	else
		is_alive = (process->state || attach(sampler, process)) &&
			   look_regularly(process, &look, share);
	if (!is_alive)
		g_atomic_int_set(&process->has_ended, true);

	int64_t took_ns = clock_monotonic_ns() - look.now_ns;

	if (took_ns > SLOW_LOOK_NS)
		process->rests_until_ns = look.now_ns + took_ns * REST_FACTOR;
	return look.has_run;
}

static bool is_available(const struct sampler *sampler, struct sampled_process *process,
			 int64_t now_ns)
{
	if (process->is_in_use || process->free_data || sampled_process_has_ended(process) ||
	    now_ns < process->rests_until_ns)
		return false;
	for (guint i = 0; i < sampler->stuck->len; i++)
		if (g_str_equal(((struct sampled_process *)sampler->stuck->pdata[i])->cgroup,
				process->cgroup))
			return false;
	return true;
}

static bool is_in_charge(const struct sampler *sampler)
{
	return sampler->thread == g_thread_self();
}

/* Looks at each process, or only at those whose follow-ups are due. Returns when the next is. */
static int64_t make_round(struct sampler *sampler, bool is_follow_up)
{
	double share = (double)FULLY_PAID_PROCESSES / MAX(sampler->n_running, FULLY_PAID_PROCESSES);
	unsigned int n_running = 0;
	int64_t next_ns = INT64_MAX;

	/* A process that is removed meanwhile can make another miss this round. */
	for (guint i = 0; i < sampler->processes->len && is_in_charge(sampler); i++) {
		struct sampled_process *process = sampler->processes->pdata[i];
		struct look look = { clock_monotonic_ns(), .is_follow_up = is_follow_up };

		if (!is_available(sampler, process, look.now_ns))
			continue;
		if (!is_follow_up ||
		    (process->follow_up_ns && process->follow_up_ns <= look.now_ns)) {
			process->is_in_use = true;
			sampler->current = process;
			sampler->current_since_ns = look.now_ns;
			g_mutex_unlock(&sampler->lock);
			n_running += visit(sampler, process, look, share);
			g_mutex_lock(&sampler->lock);
			process->is_in_use = false;
			if (!g_ptr_array_remove_fast(sampler->stuck, process))
				sampler->current = NULL;
		}
		next_ns = MIN(next_ns, process->follow_up_ns ?: INT64_MAX);
	}
	if (!is_follow_up)
		sampler->n_running = n_running;
	return next_ns;
}

static gpointer thread_main(gpointer data)
{
	struct sampler *sampler = data;
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&sampler->lock);
	int64_t round_ns = 0, follow_up_ns = INT64_MAX;

	while (is_in_charge(sampler)) {
		int64_t now_ns = clock_monotonic_ns();

		if (!sampler->processes->len) {
			g_cond_wait(&sampler->changed, &sampler->lock);
		} else if (now_ns >= round_ns) {
			round_ns = now_ns + LOOK_INTERVAL_NS +
				   g_random_int_range(-LOOK_JITTER_NS, LOOK_JITTER_NS);
			follow_up_ns = make_round(sampler, false);
		} else if (now_ns >= follow_up_ns) {
			follow_up_ns = make_round(sampler, true);
		} else {
			g_cond_wait_until(&sampler->changed, &sampler->lock,
					  MIN(round_ns, follow_up_ns) / NS_PER_US + 1);
		}
	}
	sampler->n_threads--;
	g_cond_broadcast(&sampler->changed);
	return NULL;
}

/* If no thread can be started, the next check tries again. */
static void replace_thread(struct sampler *sampler)
{
	if (sampler->current)
		g_ptr_array_add(sampler->stuck, g_steal_pointer(&sampler->current));
	g_clear_pointer(&sampler->thread, g_thread_unref);
	sampler->thread = g_thread_try_new("coroutines", thread_main, sampler, NULL);
	sampler->n_threads += !!sampler->thread;
}

static void free_removed(struct sampler *sampler)
{
	for (guint i = sampler->processes->len; i--;) {
		struct sampled_process *process = sampler->processes->pdata[i];

		if (!process->free_data || process->is_in_use)
			continue;
		g_ptr_array_remove_index(sampler->processes, i);
		if (process->state)
			process->runtime->detach(process->state);
		wait_log_free(process->log, process->free_data);
		g_bytes_unref(process->description);
		fd_clear(&process->memory_fd);
		g_free(process->cgroup);
		g_free(process);
	}
}

void sampler_check(struct sampler *sampler, int64_t now_ns)
{
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&sampler->lock);

	free_removed(sampler);
	if ((sampler->processes->len && !sampler->thread) ||
	    (sampler->current && now_ns - sampler->current_since_ns > JOB_SLOW_NS))
		replace_thread(sampler);
}

int sampler_add(struct sampler *sampler, uint32_t pid, const char *cgroup,
		const struct coroutine_file *file, struct sampled_process **ret)
{
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&sampler->lock);
	int64_t now_ns = clock_monotonic_ns();
	clockid_t cpu_clock;

	if (!pid || clock_getcpuclockid(pid, &cpu_clock))
		return -ESRCH;
	if (sampler->processes->len >= sampler->max_processes)
		return -ENOSPC;

	struct sampled_process *process = g_new(struct sampled_process, 1);

	*process = (struct sampled_process){
		.pid = pid,
		.cgroup = g_strdup(cgroup),
		.runtime = file->runtime,
		.description = g_bytes_ref(file->description),
		.log = wait_log_new(now_ns, &sampler->size_bytes),
		.memory_fd = -1,
		.cpu_clock = cpu_clock,
		.paid_ns = now_ns,
		.pages = MAX_SAVED_PAGES,
		.follow_ups = MAX_SAVED_FOLLOW_UPS,
	};
	g_ptr_array_add(sampler->processes, process);
	if (!sampler->thread)
		replace_thread(sampler);
	else if (sampler->processes->len == 1)
		g_cond_broadcast(&sampler->changed);
	*ret = process;
	return 0;
}

void sampler_remove(struct sampler *sampler, struct sampled_process *process,
		    GDestroyNotify free_data)
{
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&sampler->lock);

	process->free_data = free_data;
	free_removed(sampler);
}

/* Returns false if a thread is stuck. */
static bool stop(struct sampler *sampler)
{
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&sampler->lock);
	int64_t deadline_us = (clock_monotonic_ns() + JOB_SLOW_NS) / NS_PER_US;

	GThread *thread = g_steal_pointer(&sampler->thread);

	g_cond_broadcast(&sampler->changed);
	while (sampler->n_threads &&
	       g_cond_wait_until(&sampler->changed, &sampler->lock, deadline_us))
		;
	free_removed(sampler);
	if (thread && !sampler->n_threads)
		g_thread_join(thread);
	return !sampler->n_threads;
}

void sampler_free(struct sampler *sampler)
{
	/* A thread that is left behind may resume at any time. */
	if (!stop(sampler))
		return;
	g_ptr_array_unref(sampler->processes);
	g_ptr_array_unref(sampler->stuck);
	fd_clear(&sampler->procfs_fd);
	g_cond_clear(&sampler->changed);
	g_mutex_clear(&sampler->lock);
	g_free(sampler);
}

struct wait_log *sampled_process_log(struct sampled_process *process)
{
	return process->log;
}

bool sampled_process_has_ended(struct sampled_process *process)
{
	return g_atomic_int_get(&process->has_ended);
}
