/*
 * Runs slow jobs on other threads, so that the thread that owns the queue never waits long for one.
 * job_scheduler.h says in what order they run, and how a cgroup whose job blocks is kept from
 * delaying the others.
 */
#pragma once

#include "exporter/worker/job_scheduler.h"
#include "exporter/worker/worker.h"

/* What the work queues of one owner have in common. Each keeps a copy. */
struct work_queue_options {
	int wake_fd;		 /* an eventfd that is raised when there are jobs to finish */
	int64_t (*now_ns)(void); /* a monotonic clock, which is read on any thread */
	struct job_limits limits;
};

struct work_queue;

/* If `workers` is NULL, the jobs get no worker. */
struct work_queue *work_queue_new(const char *name, const struct worker_options *workers,
				  const struct work_queue_options *options);
/*
 * Skips the queued jobs, gives the running ones 2 s, and finishes them all. Returns false if it had
 * to leave a job behind. That job is never finished, but may resume at any time, so whatever its
 * `run` uses must stay.
 */
bool work_queue_free(struct work_queue *queue);

void work_queue_push(struct work_queue *queue, struct job *job);

/*
 * Waits for a job that should take microseconds. If the job has run, this returns true and the
 * caller frees it. Otherwise the queue finishes it later. Each cgroup can keep the caller waiting
 * for about 2 s a minute.
 */
bool work_queue_call(struct work_queue *queue, struct job *job);

/* Whether jobs that have run for 2 s keep the cgroup from starting another. */
bool work_queue_is_held_up(struct work_queue *queue, uint64_t cgroup_id);

/* Skips the cgroup's queued jobs for `subject`. */
void work_queue_skip(struct work_queue *queue, uint64_t cgroup_id, const void *subject);

/* Calls worker_forget() for each worker, as soon as it has no job. */
void work_queue_forget(struct work_queue *queue, const GArray *keys);

/* Finishes the jobs that have run or been skipped, and returns whether there were any. */
bool work_queue_finish_jobs(struct work_queue *queue);
