#include "exporter/stacks/lane.h"

#include <sys/eventfd.h>
#include <sys/resource.h>

#include "exporter/base/log.h"

#define MAX_THREADS 16
#define PATIENCE_NS (2 * NS_PER_SECOND)
#define ACCOUNT_NS (60 * NS_PER_SECOND)

struct task {
	struct job *job;
	struct worker *worker;
	int64_t start_ns;
	GArray *to_forget; /* keys, or NULL */
};

/* One cgroup's jobs that have not begun. It is never empty. */
struct backlog {
	uint64_t cgroup_id;
	GQueue jobs;
	GList link;
};

struct lane {
	const char *name;
	struct worker_options options;
	int wake_fd;

	GMutex lock;
	GCond wake, progress; /* for the idle threads, and for the owner */
	GQueue queued;	      /* backlogs, the oldest first */
	GHashTable *backlogs; /* the same, by cgroup */
	GQueue done;	      /* jobs */
	GQueue running;	      /* tasks, the latest first */
	GQueue workers;	      /* idle ones, the latest first: it has the files parsed */
	GPtrArray *threads;
	const struct job *awaited;
	GHashTable *blocked_ns; /* by cgroup: how long its jobs have been asleep */
	int64_t account_ns;	/* since when */
	bool closing, told;
};

static int64_t blocked_ns(struct lane *lane, uint64_t cgroup_id)
{
	if (clock_monotonic_ns() - lane->account_ns > ACCOUNT_NS) {
		lane->account_ns = clock_monotonic_ns();
		g_hash_table_remove_all(lane->blocked_ns);
	}
	return GPOINTER_TO_SIZE(g_hash_table_lookup(lane->blocked_ns, GSIZE_TO_POINTER(cgroup_id)));
}

/* For how long the cgroup has had a job running, or -1. */
static int64_t busy_ns(const struct lane *lane, uint64_t cgroup_id)
{
	for (const GList *link = lane->running.head; link; link = link->next) {
		const struct task *task = link->data;

		if (task->job->cgroup_id == cgroup_id)
			return clock_monotonic_ns() - task->start_ns;
	}
	return -1;
}

static void free_if_empty(struct lane *lane, struct backlog *backlog)
{
	if (backlog->jobs.length)
		return;
	g_queue_unlink(&lane->queued, &backlog->link);
	g_hash_table_remove(lane->backlogs, backlog);
	g_free(backlog);
}

/* The first job of the cgroup that has held the lane least, so that none can starve the others. */
static struct job *take_job(struct lane *lane)
{
	const struct task *latest = g_queue_peek_head(&lane->running);
	struct backlog *best = NULL;
	int64_t least_ns = INT64_MAX;

	if (latest && clock_monotonic_ns() - latest->start_ns < PATIENCE_NS)
		return NULL;
	for (GList *link = lane->queued.head; link && least_ns; link = link->next) {
		struct backlog *backlog = link->data;
		int64_t held_ns = blocked_ns(lane, backlog->cgroup_id);

		if (held_ns < least_ns && busy_ns(lane, backlog->cgroup_id) < 0) {
			best = backlog;
			least_ns = held_ns;
		}
	}
	if (!best)
		return NULL;

	struct job *job = g_queue_pop_head(&best->jobs);

	free_if_empty(lane, best);
	return job;
}

static long times_asleep(void)
{
	struct rusage usage;

	getrusage(RUSAGE_THREAD, &usage);
	return usage.ru_nvcsw;
}

/* Waiting for a CPU is no fault of the job's cgroup, so only a job that slept is charged. */
static void run_job(struct lane *lane, struct job *job)
{
	struct task task = { job, g_queue_pop_head(&lane->workers), clock_monotonic_ns(), NULL };

	if (!task.worker && lane->options.program)
		task.worker = worker_new(&lane->options);
	g_queue_push_head(&lane->running, &task);
	g_mutex_unlock(&lane->lock);

	long before = times_asleep();

	job->run(job, task.worker);

	int64_t charge_ns = times_asleep() == before ? 0 : clock_monotonic_ns() - task.start_ns;

	g_mutex_lock(&lane->lock);
	g_queue_remove(&lane->running, &task);
	if (task.worker && task.to_forget)
		worker_forget(task.worker, task.to_forget);
	g_clear_pointer(&task.to_forget, g_array_unref);
	if (task.worker)
		g_queue_push_head(&lane->workers, task.worker);
	if (charge_ns)
		g_hash_table_insert(lane->blocked_ns, GSIZE_TO_POINTER(job->cgroup_id),
				    GSIZE_TO_POINTER(blocked_ns(lane, job->cgroup_id) + charge_ns));
	g_queue_push_tail(&lane->done, job);
	/* After a stop that left this job behind, the descriptor can be another's. */
	if (job != lane->awaited && !lane->closing)
		eventfd_write(lane->wake_fd, 1);
	g_cond_signal(&lane->progress);
}

static gpointer lane_main(gpointer data)
{
	struct lane *lane = data;
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&lane->lock);

	while (!lane->closing) {
		struct job *job = take_job(lane);

		if (!job && lane->queued.length) {
			g_cond_wait_until(&lane->wake, &lane->lock,
					  g_get_monotonic_time() + PATIENCE_NS / NS_PER_US / 4);
		} else if (!job) {
			g_cond_wait(&lane->wake, &lane->lock);
		} else {
			/* One thread stands by, and watches the clock while there are jobs. */
			if (lane->running.length + 1 == lane->threads->len &&
			    lane->threads->len < MAX_THREADS)
				g_ptr_array_add(lane->threads,
						g_thread_new(lane->name, lane_main, lane));
			if (lane->queued.length)
				g_cond_signal(&lane->wake);
			run_job(lane, job);
		}
	}
	return NULL;
}

struct lane *lane_new(const char *name, const struct worker_options *options, int wake_fd)
{
	struct lane *lane = g_new0(struct lane, 1);

	lane->name = name;
	if (options)
		lane->options = *options;
	lane->wake_fd = wake_fd;
	lane->threads = g_ptr_array_new();
	lane->backlogs = g_hash_table_new(g_int64_hash, g_int64_equal);
	lane->blocked_ns = g_hash_table_new(NULL, NULL);
	g_mutex_init(&lane->lock);
	g_cond_init(&lane->wake);
	g_cond_init(&lane->progress);
	return lane;
}

static void enqueue(struct lane *lane, struct job *job)
{
	struct backlog *backlog = g_hash_table_lookup(lane->backlogs, &job->cgroup_id);

	if (!backlog) {
		backlog = g_new(struct backlog, 1);
		*backlog = (struct backlog){ .cgroup_id = job->cgroup_id, .link.data = backlog };
		g_hash_table_add(lane->backlogs, backlog);
		g_queue_push_tail_link(&lane->queued, &backlog->link);
	}
	g_queue_push_tail(&backlog->jobs, job);
	if (!lane->threads->len)
		g_ptr_array_add(lane->threads, g_thread_new(lane->name, lane_main, lane));
	g_cond_signal(&lane->wake);
}

void lane_push(struct lane *lane, struct job *job)
{
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&lane->lock);

	enqueue(lane, job);
}

/* Returns false once the time is up. */
static bool await_progress(struct lane *lane, int64_t since_ns)
{
	return g_cond_wait_until(&lane->progress, &lane->lock,
				 (since_ns + PATIENCE_NS) / NS_PER_US);
}

bool lane_call(struct lane *lane, struct job *job)
{
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&lane->lock);
	int64_t start_ns = clock_monotonic_ns();

	if (busy_ns(lane, job->cgroup_id) >= 0 || blocked_ns(lane, job->cgroup_id) >= PATIENCE_NS ||
	    lane->running.length == MAX_THREADS) {
		g_queue_push_tail(&lane->done, job);
		return false;
	}
	enqueue(lane, job);
	lane->awaited = job;
	while (!g_list_find(lane->done.tail, job) && await_progress(lane, start_ns))
		;
	lane->awaited = NULL;
	return g_queue_remove(&lane->done, job);
}

bool lane_is_held_up(struct lane *lane, uint64_t cgroup_id)
{
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&lane->lock);

	return busy_ns(lane, cgroup_id) >= PATIENCE_NS;
}

/* Skips the jobs for `subject`, or all of them if that is NULL. */
static void skip(struct lane *lane, struct backlog *backlog, const void *subject)
{
	for (GList *link = backlog->jobs.head, *next; link; link = next) {
		next = link->next;
		if (subject && ((struct job *)link->data)->subject != subject)
			continue;
		g_queue_unlink(&backlog->jobs, link);
		g_queue_push_tail_link(&lane->done, link);
	}
	free_if_empty(lane, backlog);
}

void lane_skip(struct lane *lane, uint64_t cgroup_id, const void *subject)
{
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&lane->lock);
	struct backlog *backlog = g_hash_table_lookup(lane->backlogs, &cgroup_id);

	if (!backlog)
		return;
	skip(lane, backlog, subject);
	eventfd_write(lane->wake_fd, 1);
}

void lane_forget(struct lane *lane, const GArray *keys)
{
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&lane->lock);

	for (GList *link = lane->workers.head; link; link = link->next)
		worker_forget(link->data, keys);
	for (GList *link = lane->running.head; link; link = link->next) {
		struct task *task = link->data;

		/* A call that has lasted this long ends with its worker. */
		if (clock_monotonic_ns() - task->start_ns > LANE_STUCK_NS)
			continue;
		if (!task->to_forget)
			task->to_forget = g_array_new(false, false, sizeof(uint64_t));
		g_array_append_vals(task->to_forget, keys->data, keys->len);
	}
}

static void skip_stuck_jobs(struct lane *lane)
{
	const struct task *oldest = g_queue_peek_tail(&lane->running);

	if (!oldest || clock_monotonic_ns() - oldest->start_ns < LANE_STUCK_NS)
		return;
	if (!lane->told)
		log_warn(
			"a file system or a process has kept the \"%s\" thread waiting for %d s; until it answers, its cgroup's stacks may be broken or unnamed",
			lane->name, (int)(LANE_STUCK_NS / NS_PER_SECOND));
	lane->told = true;

	for (GList *link = lane->queued.head, *next; link; link = next) {
		struct backlog *backlog = link->data;

		next = link->next;
		if (busy_ns(lane, backlog->cgroup_id) >= LANE_STUCK_NS ||
		    lane->running.length == MAX_THREADS)
			skip(lane, backlog, NULL);
	}
}

static void finish_job(gpointer job)
{
	((struct job *)job)->finish(job);
}

bool lane_finish_jobs(struct lane *lane)
{
	g_mutex_lock(&lane->lock);
	skip_stuck_jobs(lane);

	GList *done = lane->done.head;

	g_queue_init(&lane->done);
	g_mutex_unlock(&lane->lock);

	bool any = done;

	g_list_free_full(done, finish_job);
	return any;
}

/* Returns whether every thread is free to end. */
static bool close_lane(struct lane *lane)
{
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&lane->lock);
	int64_t start_ns = clock_monotonic_ns();

	lane->closing = true;
	g_cond_broadcast(&lane->wake);
	for (GList *link = lane->running.head; link; link = link->next)
		if (((struct task *)link->data)->worker)
			worker_cancel(((struct task *)link->data)->worker);
	while (lane->running.length && await_progress(lane, start_ns))
		;
	while (lane->queued.length)
		skip(lane, lane->queued.head->data, NULL);
	return !lane->running.length;
}

bool lane_free(struct lane *lane)
{
	bool free_to_end = close_lane(lane);

	lane_finish_jobs(lane);
	if (!free_to_end)
		return false;
	for (guint i = 0; i < lane->threads->len; i++)
		g_thread_join(lane->threads->pdata[i]);
	g_ptr_array_unref(lane->threads);
	g_queue_clear_full(&lane->workers, (GDestroyNotify)worker_free);
	g_hash_table_unref(lane->backlogs);
	g_hash_table_unref(lane->blocked_ns);
	g_cond_clear(&lane->progress);
	g_cond_clear(&lane->wake);
	g_mutex_clear(&lane->lock);
	g_free(lane);
	return true;
}
