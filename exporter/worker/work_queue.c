#include "exporter/worker/work_queue.h"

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

struct work_queue {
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

static int64_t blocked_ns(struct work_queue *queue, uint64_t cgroup_id)
{
	if (clock_monotonic_ns() - queue->account_ns > ACCOUNT_NS) {
		queue->account_ns = clock_monotonic_ns();
		g_hash_table_remove_all(queue->blocked_ns);
	}
	return GPOINTER_TO_SIZE(
		g_hash_table_lookup(queue->blocked_ns, GSIZE_TO_POINTER(cgroup_id)));
}

/* For how long the cgroup has had a job running, or -1. */
static int64_t busy_ns(const struct work_queue *queue, uint64_t cgroup_id)
{
	for (const GList *link = queue->running.head; link; link = link->next) {
		const struct task *task = link->data;

		if (task->job->cgroup_id == cgroup_id)
			return clock_monotonic_ns() - task->start_ns;
	}
	return -1;
}

static void free_if_empty(struct work_queue *queue, struct backlog *backlog)
{
	if (backlog->jobs.length)
		return;
	g_queue_unlink(&queue->queued, &backlog->link);
	g_hash_table_remove(queue->backlogs, backlog);
	g_free(backlog);
}

/* The first job of the cgroup that has held the work queue least, so that none can starve the
 * others. */
static struct job *take_job(struct work_queue *queue)
{
	const struct task *latest = g_queue_peek_head(&queue->running);
	struct backlog *best = NULL;
	int64_t least_ns = INT64_MAX;

	if (latest && clock_monotonic_ns() - latest->start_ns < PATIENCE_NS)
		return NULL;
	for (GList *link = queue->queued.head; link && least_ns; link = link->next) {
		struct backlog *backlog = link->data;
		int64_t held_ns = blocked_ns(queue, backlog->cgroup_id);

		if (held_ns < least_ns && busy_ns(queue, backlog->cgroup_id) < 0) {
			best = backlog;
			least_ns = held_ns;
		}
	}
	if (!best)
		return NULL;

	struct job *job = g_queue_pop_head(&best->jobs);

	free_if_empty(queue, best);
	return job;
}

static long times_asleep(void)
{
	struct rusage usage;

	getrusage(RUSAGE_THREAD, &usage);
	return usage.ru_nvcsw;
}

/* Waiting for a CPU is no fault of the job's cgroup, so only a job that slept is charged. */
static void run_job(struct work_queue *queue, struct job *job)
{
	struct task task = { job, g_queue_pop_head(&queue->workers), clock_monotonic_ns(), NULL };

	if (!task.worker && queue->options.program)
		task.worker = worker_new(&queue->options);
	g_queue_push_head(&queue->running, &task);
	g_mutex_unlock(&queue->lock);

	long before = times_asleep();

	job->run(job, task.worker);

	int64_t charge_ns = times_asleep() == before ? 0 : clock_monotonic_ns() - task.start_ns;

	g_mutex_lock(&queue->lock);
	g_queue_remove(&queue->running, &task);
	if (task.worker && task.to_forget)
		worker_forget(task.worker, task.to_forget);
	g_clear_pointer(&task.to_forget, g_array_unref);
	if (task.worker)
		g_queue_push_head(&queue->workers, task.worker);
	if (charge_ns)
		g_hash_table_insert(
			queue->blocked_ns, GSIZE_TO_POINTER(job->cgroup_id),
			GSIZE_TO_POINTER(blocked_ns(queue, job->cgroup_id) + charge_ns));
	g_queue_push_tail(&queue->done, job);
	/* After a stop that left this job behind, the descriptor can be another's. */
	if (job != queue->awaited && !queue->closing)
		eventfd_write(queue->wake_fd, 1);
	g_cond_signal(&queue->progress);
}

static gpointer work_queue_main(gpointer data)
{
	struct work_queue *queue = data;
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&queue->lock);

	while (!queue->closing) {
		struct job *job = take_job(queue);

		if (!job && queue->queued.length) {
			g_cond_wait_until(&queue->wake, &queue->lock,
					  g_get_monotonic_time() + PATIENCE_NS / NS_PER_US / 4);
		} else if (!job) {
			g_cond_wait(&queue->wake, &queue->lock);
		} else {
			/* One thread stands by, and watches the clock while there are jobs. */
			if (queue->running.length + 1 == queue->threads->len &&
			    queue->threads->len < MAX_THREADS)
				g_ptr_array_add(queue->threads,
						g_thread_new(queue->name, work_queue_main, queue));
			if (queue->queued.length)
				g_cond_signal(&queue->wake);
			run_job(queue, job);
		}
	}
	return NULL;
}

struct work_queue *work_queue_new(const char *name, const struct worker_options *options,
				  int wake_fd)
{
	struct work_queue *queue = g_new0(struct work_queue, 1);

	queue->name = name;
	if (options)
		queue->options = *options;
	queue->wake_fd = wake_fd;
	queue->threads = g_ptr_array_new();
	queue->backlogs = g_hash_table_new(g_int64_hash, g_int64_equal);
	queue->blocked_ns = g_hash_table_new(NULL, NULL);
	g_mutex_init(&queue->lock);
	g_cond_init(&queue->wake);
	g_cond_init(&queue->progress);
	return queue;
}

static void enqueue(struct work_queue *queue, struct job *job)
{
	struct backlog *backlog = g_hash_table_lookup(queue->backlogs, &job->cgroup_id);

	if (!backlog) {
		backlog = g_new(struct backlog, 1);
		*backlog = (struct backlog){ .cgroup_id = job->cgroup_id, .link.data = backlog };
		g_hash_table_add(queue->backlogs, backlog);
		g_queue_push_tail_link(&queue->queued, &backlog->link);
	}
	g_queue_push_tail(&backlog->jobs, job);
	if (!queue->threads->len)
		g_ptr_array_add(queue->threads, g_thread_new(queue->name, work_queue_main, queue));
	g_cond_signal(&queue->wake);
}

void work_queue_push(struct work_queue *queue, struct job *job)
{
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&queue->lock);

	enqueue(queue, job);
}

/* Returns false once the time is up. */
static bool await_progress(struct work_queue *queue, int64_t since_ns)
{
	return g_cond_wait_until(&queue->progress, &queue->lock,
				 (since_ns + PATIENCE_NS) / NS_PER_US);
}

bool work_queue_call(struct work_queue *queue, struct job *job)
{
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&queue->lock);
	int64_t start_ns = clock_monotonic_ns();

	if (busy_ns(queue, job->cgroup_id) >= 0 ||
	    blocked_ns(queue, job->cgroup_id) >= PATIENCE_NS ||
	    queue->running.length == MAX_THREADS) {
		g_queue_push_tail(&queue->done, job);
		return false;
	}
	enqueue(queue, job);
	queue->awaited = job;
	while (!g_list_find(queue->done.tail, job) && await_progress(queue, start_ns))
		;
	queue->awaited = NULL;
	return g_queue_remove(&queue->done, job);
}

bool work_queue_is_held_up(struct work_queue *queue, uint64_t cgroup_id)
{
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&queue->lock);

	return busy_ns(queue, cgroup_id) >= PATIENCE_NS;
}

/* Skips the jobs for `subject`, or all of them if that is NULL. */
static void skip(struct work_queue *queue, struct backlog *backlog, const void *subject)
{
	for (GList *link = backlog->jobs.head, *next; link; link = next) {
		next = link->next;
		if (subject && ((struct job *)link->data)->subject != subject)
			continue;
		g_queue_unlink(&backlog->jobs, link);
		g_queue_push_tail_link(&queue->done, link);
	}
	free_if_empty(queue, backlog);
}

void work_queue_skip(struct work_queue *queue, uint64_t cgroup_id, const void *subject)
{
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&queue->lock);
	struct backlog *backlog = g_hash_table_lookup(queue->backlogs, &cgroup_id);

	if (!backlog)
		return;
	skip(queue, backlog, subject);
	eventfd_write(queue->wake_fd, 1);
}

void work_queue_forget(struct work_queue *queue, const GArray *keys)
{
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&queue->lock);

	for (GList *link = queue->workers.head; link; link = link->next)
		worker_forget(link->data, keys);
	for (GList *link = queue->running.head; link; link = link->next) {
		struct task *task = link->data;

		/* A call that has lasted this long ends with its worker. */
		if (clock_monotonic_ns() - task->start_ns > WORK_QUEUE_STUCK_NS)
			continue;
		if (!task->to_forget)
			task->to_forget = g_array_new(false, false, sizeof(uint64_t));
		g_array_append_vals(task->to_forget, keys->data, keys->len);
	}
}

static void skip_stuck_jobs(struct work_queue *queue)
{
	const struct task *oldest = g_queue_peek_tail(&queue->running);

	if (!oldest || clock_monotonic_ns() - oldest->start_ns < WORK_QUEUE_STUCK_NS)
		return;
	if (!queue->told)
		log_warn(
			"a file system or a process has kept the \"%s\" thread waiting for %d s; until it answers, its cgroup's stacks may be broken or unnamed",
			queue->name, (int)(WORK_QUEUE_STUCK_NS / NS_PER_SECOND));
	queue->told = true;

	for (GList *link = queue->queued.head, *next; link; link = next) {
		struct backlog *backlog = link->data;

		next = link->next;
		if (busy_ns(queue, backlog->cgroup_id) >= WORK_QUEUE_STUCK_NS ||
		    queue->running.length == MAX_THREADS)
			skip(queue, backlog, NULL);
	}
}

static void finish_job(gpointer job)
{
	((struct job *)job)->finish(job);
}

bool work_queue_finish_jobs(struct work_queue *queue)
{
	g_mutex_lock(&queue->lock);
	skip_stuck_jobs(queue);

	GList *done = queue->done.head;

	g_queue_init(&queue->done);
	g_mutex_unlock(&queue->lock);

	bool any = done;

	g_list_free_full(done, finish_job);
	return any;
}

/* Returns whether every thread is free to end. */
static bool close_queue(struct work_queue *queue)
{
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&queue->lock);
	int64_t start_ns = clock_monotonic_ns();

	queue->closing = true;
	g_cond_broadcast(&queue->wake);
	for (GList *link = queue->running.head; link; link = link->next)
		if (((struct task *)link->data)->worker)
			worker_cancel(((struct task *)link->data)->worker);
	while (queue->running.length && await_progress(queue, start_ns))
		;
	while (queue->queued.length)
		skip(queue, queue->queued.head->data, NULL);
	return !queue->running.length;
}

bool work_queue_free(struct work_queue *queue)
{
	bool free_to_end = close_queue(queue);

	work_queue_finish_jobs(queue);
	if (!free_to_end)
		return false;
	for (guint i = 0; i < queue->threads->len; i++)
		g_thread_join(queue->threads->pdata[i]);
	g_ptr_array_unref(queue->threads);
	g_queue_clear_full(&queue->workers, (GDestroyNotify)worker_free);
	g_hash_table_unref(queue->backlogs);
	g_hash_table_unref(queue->blocked_ns);
	g_cond_clear(&queue->progress);
	g_cond_clear(&queue->wake);
	g_mutex_clear(&queue->lock);
	g_free(queue);
	return true;
}
