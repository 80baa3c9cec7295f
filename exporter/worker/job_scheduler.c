#include "exporter/worker/job_scheduler.h"

/* The cgroups' charges and tenants are forgotten this often. */
#define PERIOD_NS (60 * NS_PER_SECOND)

struct cgroup_ref {
	uint64_t id;
	uint64_t tenant; /* 0 until it is needed */
};

/* One cgroup's jobs that have not started. It is never empty. */
struct backlog {
	struct cgroup_ref cgroup;
	GQueue jobs;
	GList link;
};

struct running_job {
	struct cgroup_ref cgroup;
	int64_t start_ns;
};

struct job_scheduler {
	struct job_limits limits;
	GQueue queued;		/* backlogs, the oldest first */
	GHashTable *backlogs;	/* the same, by cgroup */
	GArray *running;	/* the oldest first, and at most one for each cgroup */
	GHashTable *charged_ns; /* by cgroup */
	GHashTable *tenants;	/* by cgroup */
	int64_t period_start_ns;
};

struct job_scheduler *job_scheduler_new(const struct job_limits *limits)
{
	struct job_scheduler *scheduler = g_new(struct job_scheduler, 1);

	*scheduler = (struct job_scheduler){
		.limits = *limits,
		.backlogs = g_hash_table_new(g_int64_hash, g_int64_equal),
		.running = g_array_new(false, false, sizeof(struct running_job)),
		.charged_ns = g_hash_table_new(NULL, NULL),
		.tenants = g_hash_table_new(NULL, NULL),
	};
	return scheduler;
}

void job_scheduler_free(struct job_scheduler *scheduler)
{
	g_hash_table_unref(scheduler->backlogs);
	g_array_unref(scheduler->running);
	g_hash_table_unref(scheduler->charged_ns);
	g_hash_table_unref(scheduler->tenants);
	g_free(scheduler);
}

void job_scheduler_add(struct job_scheduler *scheduler, struct job *job)
{
	struct backlog *backlog = g_hash_table_lookup(scheduler->backlogs, &job->cgroup_id);

	if (!backlog) {
		backlog = g_new(struct backlog, 1);
		*backlog = (struct backlog){ .cgroup.id = job->cgroup_id, .link.data = backlog };
		g_hash_table_insert(scheduler->backlogs, &backlog->cgroup.id, backlog);
		g_queue_push_tail_link(&scheduler->queued, &backlog->link);
	}
	g_queue_push_tail(&backlog->jobs, job);
}

bool job_scheduler_has_queued(const struct job_scheduler *scheduler)
{
	return scheduler->queued.length;
}

static void free_if_empty(struct job_scheduler *scheduler, struct backlog *backlog)
{
	if (backlog->jobs.length)
		return;
	g_queue_unlink(&scheduler->queued, &backlog->link);
	g_hash_table_remove(scheduler->backlogs, &backlog->cgroup.id);
	g_free(backlog);
}

static struct running_job *running_at(const struct job_scheduler *scheduler, guint index)
{
	return &g_array_index(scheduler->running, struct running_job, index);
}

/* How many jobs have been running for `ns` or longer. They come first in `running`. */
static guint count_older(const struct job_scheduler *scheduler, int64_t ns, int64_t now_ns)
{
	guint n = 0;

	while (n < scheduler->running->len && now_ns - running_at(scheduler, n)->start_ns >= ns)
		n++;
	return n;
}

static void renew_period(struct job_scheduler *scheduler, int64_t now_ns)
{
	if (now_ns - scheduler->period_start_ns <= PERIOD_NS)
		return;
	scheduler->period_start_ns = now_ns;
	g_hash_table_remove_all(scheduler->charged_ns);
	g_hash_table_remove_all(scheduler->tenants);
}

/* The answer stays in `cgroup`, since a stuck job can outlast its cgroup. */
static uint64_t tenant_of(struct job_scheduler *scheduler, struct cgroup_ref *cgroup)
{
	gpointer key = GSIZE_TO_POINTER(cgroup->id);

	if (!cgroup->tenant)
		cgroup->tenant = GPOINTER_TO_SIZE(g_hash_table_lookup(scheduler->tenants, key));
	if (!cgroup->tenant) {
		cgroup->tenant = scheduler->limits.tenant_of(scheduler->limits.context, cgroup->id);
		g_hash_table_insert(scheduler->tenants, key, GSIZE_TO_POINTER(cgroup->tenant));
	}
	return cgroup->tenant;
}

/* Whether the `n` oldest running jobs leave no room for a job of the cgroup. */
static bool is_blocked(struct job_scheduler *scheduler, struct cgroup_ref *cgroup, guint n)
{
	guint of_tenant = 0;

	if (n >= MAX_ACTIVE_JOBS + scheduler->limits.max_stuck)
		return true;
	for (guint i = 0; i < n; i++) {
		struct cgroup_ref *other = &running_at(scheduler, i)->cgroup;

		if (other->id == cgroup->id)
			return true;
		if (n >= MAX_JOBS_PER_TENANT)
			of_tenant += tenant_of(scheduler, other) == tenant_of(scheduler, cgroup);
	}
	return of_tenant >= MAX_JOBS_PER_TENANT;
}

static bool has_room(const struct job_scheduler *scheduler, int64_t now_ns)
{
	return scheduler->running->len - count_older(scheduler, JOB_STUCK_NS, now_ns) <
	       MAX_ACTIVE_JOBS;
}

static int64_t charged_ns(struct job_scheduler *scheduler, uint64_t cgroup_id, int64_t now_ns)
{
	renew_period(scheduler, now_ns);
	return GPOINTER_TO_SIZE(
		g_hash_table_lookup(scheduler->charged_ns, GSIZE_TO_POINTER(cgroup_id)));
}

bool job_scheduler_is_held_up(struct job_scheduler *scheduler, uint64_t cgroup_id, int64_t now_ns)
{
	renew_period(scheduler, now_ns);
	return is_blocked(scheduler, &(struct cgroup_ref){ .id = cgroup_id },
			  count_older(scheduler, JOB_SLOW_NS, now_ns));
}

bool job_scheduler_is_prompt(struct job_scheduler *scheduler, uint64_t cgroup_id, int64_t now_ns)
{
	return has_room(scheduler, now_ns) &&
	       charged_ns(scheduler, cgroup_id, now_ns) < JOB_SLOW_NS &&
	       !is_blocked(scheduler, &(struct cgroup_ref){ .id = cgroup_id },
			   scheduler->running->len);
}

/* The cgroup that has been charged least goes first, so that none can starve the others. */
static struct backlog *choose(struct job_scheduler *scheduler, int64_t now_ns)
{
	struct backlog *best = NULL;
	int64_t least_ns = INT64_MAX;

	for (GList *link = scheduler->queued.head; link && least_ns; link = link->next) {
		struct backlog *backlog = link->data;
		int64_t ns = charged_ns(scheduler, backlog->cgroup.id, now_ns);

		if (ns < least_ns &&
		    !is_blocked(scheduler, &backlog->cgroup, scheduler->running->len)) {
			best = backlog;
			least_ns = ns;
		}
	}
	return best;
}

struct job *job_scheduler_start(struct job_scheduler *scheduler, int64_t now_ns)
{
	guint n = scheduler->running->len;

	if (n && now_ns - running_at(scheduler, n - 1)->start_ns < JOB_SLOW_NS)
		return NULL;

	struct backlog *backlog = has_room(scheduler, now_ns) ? choose(scheduler, now_ns) : NULL;

	if (!backlog)
		return NULL;

	struct running_job running = { backlog->cgroup, now_ns };
	struct job *job = g_queue_pop_head(&backlog->jobs);

	g_array_append_val(scheduler->running, running);
	free_if_empty(scheduler, backlog);
	return job;
}

void job_scheduler_end(struct job_scheduler *scheduler, const struct job *job, bool slept,
		       int64_t now_ns)
{
	guint index = 0;

	while (running_at(scheduler, index)->cgroup.id != job->cgroup_id)
		index++;

	int64_t took_ns = now_ns - running_at(scheduler, index)->start_ns;

	g_array_remove_index(scheduler->running, index);
	if (slept)
		g_hash_table_insert(
			scheduler->charged_ns, GSIZE_TO_POINTER(job->cgroup_id),
			GSIZE_TO_POINTER(charged_ns(scheduler, job->cgroup_id, now_ns) + took_ns));
}

/* Skips the jobs for `subject`, or all of them if that is NULL. */
static void skip(struct job_scheduler *scheduler, struct backlog *backlog, const void *subject,
		 GQueue *skipped)
{
	for (GList *link = backlog->jobs.head, *next; link; link = next) {
		next = link->next;
		if (subject && ((struct job *)link->data)->subject != subject)
			continue;
		g_queue_unlink(&backlog->jobs, link);
		g_queue_push_tail_link(skipped, link);
	}
	free_if_empty(scheduler, backlog);
}

void job_scheduler_skip(struct job_scheduler *scheduler, uint64_t cgroup_id, const void *subject,
			GQueue *skipped)
{
	struct backlog *backlog = g_hash_table_lookup(scheduler->backlogs, &cgroup_id);

	if (backlog)
		skip(scheduler, backlog, subject, skipped);
}

void job_scheduler_skip_all(struct job_scheduler *scheduler, GQueue *skipped)
{
	while (scheduler->queued.length)
		skip(scheduler, scheduler->queued.head->data, NULL, skipped);
}

void job_scheduler_skip_stuck(struct job_scheduler *scheduler, int64_t now_ns, GQueue *skipped)
{
	guint n_stuck = count_older(scheduler, JOB_STUCK_NS, now_ns);

	for (GList *link = scheduler->queued.head, *next; link && n_stuck; link = next) {
		struct backlog *backlog = link->data;

		next = link->next;
		if (is_blocked(scheduler, &backlog->cgroup, n_stuck))
			skip(scheduler, backlog, NULL, skipped);
	}
}
