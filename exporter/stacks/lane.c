#include "exporter/stacks/lane.h"

#include <sys/eventfd.h>

struct lane {
	GThread *thread;
	GAsyncQueue *queued, *done;
	struct worker *worker;
	int wake_fd;
};

/* The lane itself, in place of a job, tells the thread to end. */
static gpointer lane_main(gpointer data)
{
	struct lane *lane = data;
	struct job *job;

	while ((job = g_async_queue_pop(lane->queued)) != data) {
		job->run(job, lane->worker);
		g_async_queue_push(lane->done, job);
		eventfd_write(lane->wake_fd, 1);
	}
	return NULL;
}

struct lane *lane_new(const char *name, struct worker *worker, int wake_fd)
{
	struct lane *lane = g_new0(struct lane, 1);

	lane->queued = g_async_queue_new();
	lane->done = g_async_queue_new();
	lane->worker = worker;
	lane->wake_fd = wake_fd;
	lane->thread = g_thread_new(name, lane_main, lane);
	return lane;
}

static bool finish_all(GAsyncQueue *queue)
{
	bool any = false;

	for (struct job *job; (job = g_async_queue_try_pop(queue)); any = true)
		job->finish(job);
	return any;
}

void lane_free(struct lane *lane)
{
	if (!lane)
		return;
	g_async_queue_push_front(lane->queued, lane);
	if (lane->worker)
		worker_cancel(lane->worker);
	g_thread_join(lane->thread);

	finish_all(lane->done);
	finish_all(lane->queued);
	g_async_queue_unref(lane->queued);
	g_async_queue_unref(lane->done);
	worker_free(lane->worker);
	g_free(lane);
}

void lane_push(struct lane *lane, struct job *job)
{
	g_async_queue_push(lane->queued, job);
}

bool lane_finish_jobs(struct lane *lane)
{
	return finish_all(lane->done);
}
