/*
 * Decides which of a work queue's jobs runs next. It has no threads, lock or clock of its own.
 *
 * A job that touches a process's files or memory can block for ever, and cannot be interrupted: an
 * NFS server may have gone, or the process may run its own FUSE server. So each job names the
 * cgroup that it works for, and one cgroup's jobs run in order, one at a time. Normally so do all
 * the jobs, but once one is slow, another cgroup's job may start beside it.
 */
#pragma once

#include <glib.h>
#include <stdbool.h>

#include "exporter/base/clock.h"

#define JOB_SLOW_NS (2 * NS_PER_SECOND)
/* This is longer than a worker may take, so a stuck job is blocked in the kernel. */
#define JOB_STUCK_NS (45 * NS_PER_SECOND)

/* The limits on running jobs. Active jobs are those that are not stuck, and can have workers. */
#define MAX_ACTIVE_JOBS 16
#define MAX_JOBS_PER_TENANT 8

struct worker;

/* The first member of each kind of job. */
struct job {
	/* Runs on a thread of the work queue, unless the job is skipped. */
	void (*run)(struct job *job, struct worker *worker);
	/* Runs on the owner's thread, also for a job that was skipped, and frees the job. */
	void (*finish)(struct job *job);
	uint64_t cgroup_id;  /* 0 for the daemon's own work */
	const void *subject; /* for work_queue_skip(), or NULL */
};

struct job_limits {
	/* Stuck jobs make room for others, up to this many beyond MAX_ACTIVE_JOBS. */
	unsigned int max_stuck;
	/*
	 * A tenant is a pod, container or unit, with all the cgroups that it makes below itself.
	 * This is called on any thread, but only while MAX_JOBS_PER_TENANT jobs are running.
	 */
	uint64_t (*tenant_of)(void *context, uint64_t cgroup_id);
	void *context;
};

struct job_scheduler;

struct job_scheduler *job_scheduler_new(const struct job_limits *limits);
/* No job may be queued or running. */
void job_scheduler_free(struct job_scheduler *scheduler);

void job_scheduler_add(struct job_scheduler *scheduler, struct job *job);
bool job_scheduler_has_queued(const struct job_scheduler *scheduler);

/* Returns a job that is to run now, or NULL. */
struct job *job_scheduler_start(struct job_scheduler *scheduler, int64_t now_ns);
/* If the job has `slept`, its time is charged to its cgroup, whose turn then comes later. */
void job_scheduler_end(struct job_scheduler *scheduler, const struct job *job, bool slept,
		       int64_t now_ns);

/* Whether slow jobs keep the cgroup from starting one: its own, its tenant's, or too many. */
bool job_scheduler_is_held_up(struct job_scheduler *scheduler, uint64_t cgroup_id, int64_t now_ns);

/* Whether a new job of the cgroup could start, and it has been charged under 2 s this minute. */
bool job_scheduler_is_prompt(struct job_scheduler *scheduler, uint64_t cgroup_id, int64_t now_ns);

/* Each of these moves queued jobs to `skipped`. */
void job_scheduler_skip(struct job_scheduler *scheduler, uint64_t cgroup_id, const void *subject,
			GQueue *skipped);
void job_scheduler_skip_all(struct job_scheduler *scheduler, GQueue *skipped);
/* Skips the jobs that cannot start until a stuck job returns. */
void job_scheduler_skip_stuck(struct job_scheduler *scheduler, int64_t now_ns, GQueue *skipped);
