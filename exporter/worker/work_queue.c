#include "exporter/worker/work_queue.h"

#include <sys/eventfd.h>
#include <sys/resource.h>

#include "exporter/base/log.h"

/* While jobs are queued, an idle thread checks this often whether one of them may start. */
#define POLL_NS (JOB_SLOW_NS / 4)

/* A thread that is running a job. */
struct busy_thread {
	struct worker *worker;
	int64_t start_ns;
	GArray *to_forget; /* keys, or NULL */
	bool is_stuck;	   /* its worker has been cancelled, and will not be used again */
};

struct work_queue {
	const char *name;
	struct worker_options worker_options;
	struct work_queue_options options;

	GMutex lock;
	GCond wake, progress; /* for the idle threads, and for the owner */
	struct job_scheduler *scheduler;
	GQueue done;	/* jobs that have run or been skipped */
	GQueue busy;	/* struct busy_thread, the latest first */
	GQueue workers; /* idle ones, the latest first, since it has the recent files parsed */
	GPtrArray *threads;
	const struct job *awaited; /* by work_queue_call() */
	bool closing, warned;
};

static int64_t now_ns(const struct work_queue *queue)
{
	return queue->options.now_ns();
}

static bool wait_on(struct work_queue *queue, GCond *condition, int64_t timeout_ns)
{
	return g_cond_wait_until(condition, &queue->lock,
				 g_get_monotonic_time() + timeout_ns / NS_PER_US);
}

static long times_asleep(void)
{
	struct rusage usage;

	getrusage(RUSAGE_THREAD, &usage);
	return usage.ru_nvcsw;
}

static void put_worker_back(struct work_queue *queue, struct busy_thread *thread)
{
	g_autoptr(GArray) to_forget = thread->to_forget;

	if (!thread->worker)
		return;
	if (to_forget)
		worker_forget(thread->worker, to_forget);
	g_queue_push_head(&queue->workers, thread->worker);
}

/* This waits for the worker's process to exit, so it does not keep the lock. */
static void discard_worker(struct work_queue *queue, struct busy_thread *thread)
{
	struct worker *worker = g_steal_pointer(&thread->worker);

	g_mutex_unlock(&queue->lock);
	worker_free(worker);
	g_mutex_lock(&queue->lock);
}

static void run_job(struct work_queue *queue, struct job *job, int64_t start_ns)
{
	struct busy_thread thread = { g_queue_pop_head(&queue->workers), .start_ns = start_ns };

	if (!thread.worker && queue->worker_options.program)
		thread.worker = worker_new(&queue->worker_options);
	g_queue_push_head(&queue->busy, &thread);
	g_mutex_unlock(&queue->lock);

	long before = times_asleep();

	job->run(job, thread.worker);

	/* Waiting for a CPU is not the cgroup's fault, so only a job that slept is charged. */
	bool slept = times_asleep() != before;

	g_mutex_lock(&queue->lock);
	if (thread.is_stuck)
		discard_worker(queue, &thread);
	g_queue_remove(&queue->busy, &thread);
	put_worker_back(queue, &thread);
	job_scheduler_end(queue->scheduler, job, slept, now_ns(queue));
	g_queue_push_tail(&queue->done, job);
	/* If a stop has left this job behind, the descriptor may have been closed and reused. */
	if (job != queue->awaited && !queue->closing)
		eventfd_write(queue->options.wake_fd, 1);
	g_cond_signal(&queue->progress);
}

static gpointer thread_main(gpointer data);

/* Keeps one thread idle, to take over if a job blocks. If it cannot, the next job tries again. */
static void add_spare_thread(struct work_queue *queue)
{
	if (queue->busy.length + 1 < queue->threads->len)
		return;

	GThread *thread = g_thread_try_new(queue->name, thread_main, queue, NULL);

	if (thread)
		g_ptr_array_add(queue->threads, thread);
}

static gpointer thread_main(gpointer data)
{
	struct work_queue *queue = data;
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&queue->lock);

	while (!queue->closing) {
		int64_t start_ns = now_ns(queue);
		struct job *job = job_scheduler_start(queue->scheduler, start_ns);
		bool has_more = job_scheduler_has_queued(queue->scheduler);

		if (job) {
			add_spare_thread(queue);
			if (has_more)
				g_cond_signal(&queue->wake);
			run_job(queue, job, start_ns);
		} else if (has_more) {
			wait_on(queue, &queue->wake, POLL_NS);
		} else {
			g_cond_wait(&queue->wake, &queue->lock);
		}
	}
	return NULL;
}

struct work_queue *work_queue_new(const char *name, const struct worker_options *workers,
				  const struct work_queue_options *options)
{
	struct work_queue *queue = g_new0(struct work_queue, 1);

	queue->name = name;
	if (workers)
		queue->worker_options = *workers;
	queue->options = *options;
	queue->scheduler = job_scheduler_new(&options->limits);
	queue->threads = g_ptr_array_new();
	g_mutex_init(&queue->lock);
	g_cond_init(&queue->wake);
	g_cond_init(&queue->progress);
	return queue;
}

static void enqueue(struct work_queue *queue, struct job *job)
{
	job_scheduler_add(queue->scheduler, job);
	if (!queue->threads->len)
		g_ptr_array_add(queue->threads, g_thread_new(queue->name, thread_main, queue));
	g_cond_signal(&queue->wake);
}

void work_queue_push(struct work_queue *queue, struct job *job)
{
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&queue->lock);

	enqueue(queue, job);
}

/* Waits for a job to end. Returns false once the deadline has passed. */
static bool await_progress(struct work_queue *queue, int64_t deadline_ns)
{
	int64_t left_ns = deadline_ns - now_ns(queue);

	if (left_ns > 0)
		wait_on(queue, &queue->progress, left_ns);
	return left_ns > 0;
}

bool work_queue_call(struct work_queue *queue, struct job *job)
{
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&queue->lock);
	int64_t start_ns = now_ns(queue);

	if (!job_scheduler_is_prompt(queue->scheduler, job->cgroup_id, start_ns)) {
		g_queue_push_tail(&queue->done, job);
		return false;
	}
	enqueue(queue, job);
	queue->awaited = job;
	while (!g_list_find(queue->done.tail, job) && await_progress(queue, start_ns + JOB_SLOW_NS))
		;
	queue->awaited = NULL;
	return g_queue_remove(&queue->done, job);
}

bool work_queue_is_held_up(struct work_queue *queue, uint64_t cgroup_id)
{
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&queue->lock);

	return job_scheduler_is_held_up(queue->scheduler, cgroup_id, now_ns(queue));
}

void work_queue_skip(struct work_queue *queue, uint64_t cgroup_id, const void *subject)
{
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&queue->lock);

	job_scheduler_skip(queue->scheduler, cgroup_id, subject, &queue->done);
	if (queue->done.length)
		eventfd_write(queue->options.wake_fd, 1);
}

void work_queue_forget(struct work_queue *queue, const GArray *keys)
{
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&queue->lock);

	for (GList *link = queue->workers.head; link; link = link->next)
		worker_forget(link->data, keys);
	for (GList *link = queue->busy.head; link; link = link->next) {
		struct busy_thread *thread = link->data;

		if (thread->is_stuck)
			continue;
		if (!thread->to_forget)
			thread->to_forget = g_array_new(false, false, sizeof(uint64_t));
		g_array_append_vals(thread->to_forget, keys->data, keys->len);
	}
}

/*
 * A stuck job no longer counts as active, so it loses its worker. Otherwise, when a file server
 * came back, all the jobs that had waited for it would start worker processes at once.
 */
static void give_up_on(struct work_queue *queue, struct busy_thread *thread)
{
	thread->is_stuck = true;
	if (thread->worker)
		worker_cancel(thread->worker);
	if (!queue->warned)
		log_warn(
			"a file system or a process has kept the \"%s\" thread waiting for %d s; until it answers, its cgroup's stacks may be broken or unnamed",
			queue->name, (int)(JOB_STUCK_NS / NS_PER_SECOND));
	queue->warned = true;
}

static void handle_stuck_jobs(struct work_queue *queue)
{
	int64_t now = now_ns(queue);

	for (GList *link = queue->busy.head; link; link = link->next) {
		struct busy_thread *thread = link->data;

		if (!thread->is_stuck && now - thread->start_ns >= JOB_STUCK_NS)
			give_up_on(queue, thread);
	}
	job_scheduler_skip_stuck(queue->scheduler, now, &queue->done);
}

static void finish_job(gpointer job)
{
	((struct job *)job)->finish(job);
}

bool work_queue_finish_jobs(struct work_queue *queue)
{
	g_mutex_lock(&queue->lock);
	handle_stuck_jobs(queue);

	GList *done = queue->done.head;

	g_queue_init(&queue->done);
	g_mutex_unlock(&queue->lock);

	bool any = done;

	g_list_free_full(done, finish_job);
	return any;
}

/* Returns false if a job is still running. */
static bool close_queue(struct work_queue *queue)
{
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&queue->lock);
	int64_t deadline_ns = now_ns(queue) + JOB_SLOW_NS;

	queue->closing = true;
	g_cond_broadcast(&queue->wake);
	for (GList *link = queue->busy.head; link; link = link->next) {
		struct busy_thread *thread = link->data;

		if (thread->worker)
			worker_cancel(thread->worker);
	}
	while (queue->busy.length && await_progress(queue, deadline_ns))
		;
	job_scheduler_skip_all(queue->scheduler, &queue->done);
	return !queue->busy.length;
}

bool work_queue_free(struct work_queue *queue)
{
	bool is_idle = close_queue(queue);

	work_queue_finish_jobs(queue);
	if (!is_idle)
		return false;
	for (guint i = 0; i < queue->threads->len; i++)
		g_thread_join(queue->threads->pdata[i]);
	g_ptr_array_unref(queue->threads);
	g_queue_clear_full(&queue->workers, (GDestroyNotify)worker_free);
	job_scheduler_free(queue->scheduler);
	g_cond_clear(&queue->progress);
	g_cond_clear(&queue->wake);
	g_mutex_clear(&queue->lock);
	g_free(queue);
	return true;
}
