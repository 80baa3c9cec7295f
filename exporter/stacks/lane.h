/* A thread that does slow jobs in order, so that the recorder's own thread never waits for one. */
#pragma once

#include "exporter/worker/worker.h"

/* The first member of each kind of job. */
struct job {
	/* On the lane's thread. It is skipped if the lane is freed first. */
	void (*run)(struct job *job, struct worker *worker);
	/* On the owner's thread, always. Frees the job. */
	void (*finish)(struct job *job);
};

struct lane;

/* Takes over `worker`, which may be NULL. The eventfd `wake_fd` is raised when a job has run. */
struct lane *lane_new(const char *name, struct worker *worker, int wake_fd);
void lane_free(struct lane *lane);

void lane_push(struct lane *lane, struct job *job);
/* Finishes the jobs that have run, and returns whether there were any. */
bool lane_finish_jobs(struct lane *lane);
