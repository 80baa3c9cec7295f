/*
 * Threads for slow jobs, so that the recorder's own thread never waits long for one.
 *
 * A job that touches a process's files or memory can be held up for ever, and not be interrupted:
 * by an NFS server that has gone, or by a FUSE server that the process itself runs. So each job
 * names the cgroup that it works for. One cgroup's jobs run in order, one at a time. Normally that
 * holds for the whole work queue, but once a job has taken 2 s, another thread serves the other
 * cgroups.
 */
#pragma once

#include "exporter/base/clock.h"
#include "exporter/worker/worker.h"

/* A cgroup whose job has taken this long has its other jobs skipped. A worker gives up sooner. */
#define WORK_QUEUE_STUCK_NS (45 * NS_PER_SECOND)

/* The first member of each kind of job. */
struct job {
	/* On a thread of the work queue. Skipped if its cgroup is stuck, or the work queue is freed
	 * first. */
	void (*run)(struct job *job, struct worker *worker);
	/* On the owner's thread. Frees the job. */
	void (*finish)(struct job *job);
	uint64_t cgroup_id;  /* 0 for the daemon's own work */
	const void *subject; /* for work_queue_skip(), or NULL */
};

struct work_queue;

/* Without `options`, jobs get no worker. The eventfd `wake_fd` is raised when a job has run. */
struct work_queue *work_queue_new(const char *name, const struct worker_options *options,
				  int wake_fd);
/*
 * Finishes every job but those that are stuck. It leaves those behind, and then returns false: they
 * are never finished, but may run on at any time, so whatever their `run` uses must stay.
 */
bool work_queue_free(struct work_queue *queue);

void work_queue_push(struct work_queue *queue, struct job *job);

/*
 * For a job that should take microseconds: waits for it, and if it has run, returns true and leaves
 * it to the caller. Otherwise it is the work queue's to finish. Each cgroup can keep the caller
 * waiting for about 2 s a minute.
 */
bool work_queue_call(struct work_queue *queue, struct job *job);

/* Whether a job of that cgroup has been running for 2 s. */
bool work_queue_is_held_up(struct work_queue *queue, uint64_t cgroup_id);

/* Skips that cgroup's jobs for `subject` that have not begun. */
void work_queue_skip(struct work_queue *queue, uint64_t cgroup_id, const void *subject);

/* Calls worker_forget() for each worker, as soon as it has no job. */
void work_queue_forget(struct work_queue *queue, const GArray *keys);

/* Finishes the jobs that have run or been skipped, and returns whether there were any. */
bool work_queue_finish_jobs(struct work_queue *queue);
