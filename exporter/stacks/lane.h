/*
 * Threads for slow jobs, so that the recorder's own thread never waits long for one.
 *
 * A job that touches a process's files or memory can be held up for ever, and not be interrupted:
 * by an NFS server that has gone, or by a FUSE server that the process itself runs. So each job
 * names the cgroup that it works for. One cgroup's jobs run in order, one at a time. Normally that
 * holds for the whole lane, but once a job has taken 2 s, another thread serves the other cgroups.
 */
#pragma once

#include "exporter/base/clock.h"
#include "exporter/worker/worker.h"

/* A cgroup whose job has taken this long has its other jobs skipped. A worker gives up sooner. */
#define LANE_STUCK_NS (45 * NS_PER_SECOND)

/* The first member of each kind of job. */
struct job {
	/* On a thread of the lane. Skipped if its cgroup is stuck, or the lane is freed first. */
	void (*run)(struct job *job, struct worker *worker);
	/* On the owner's thread. Frees the job. */
	void (*finish)(struct job *job);
	uint64_t cgroup_id;  /* 0 for the daemon's own work */
	const void *subject; /* for lane_skip(), or NULL */
};

struct lane;

/* Without `options`, jobs get no worker. The eventfd `wake_fd` is raised when a job has run. */
struct lane *lane_new(const char *name, const struct worker_options *options, int wake_fd);
/*
 * Finishes every job but those that are stuck. It leaves those behind, and then returns false: they
 * are never finished, but may run on at any time, so whatever their `run` uses must stay.
 */
bool lane_free(struct lane *lane);

void lane_push(struct lane *lane, struct job *job);

/*
 * For a job that should take microseconds: waits for it, and if it has run, returns true and leaves
 * it to the caller. Otherwise it is the lane's to finish. Each cgroup can keep the caller waiting
 * for about 2 s a minute.
 */
bool lane_call(struct lane *lane, struct job *job);

/* Whether a job of that cgroup has been running for 2 s. */
bool lane_is_held_up(struct lane *lane, uint64_t cgroup_id);

/* Skips that cgroup's jobs for `subject` that have not begun. */
void lane_skip(struct lane *lane, uint64_t cgroup_id, const void *subject);

/* Calls worker_forget() for each worker, as soon as it has no job. */
void lane_forget(struct lane *lane, const GArray *keys);

/* Finishes the jobs that have run or been skipped, and returns whether there were any. */
bool lane_finish_jobs(struct lane *lane);
