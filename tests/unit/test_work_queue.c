/* The work queue with its real threads. test_job_scheduler.c covers the order of jobs. */
#include <errno.h>
#include <sys/eventfd.h>

#include "exporter/base/cleanup.h"
#include "exporter/unwind/table_method.h"
#include "tests/unit/queue_support.h"
#include "tests/unit/unit.h"

struct test_job {
	struct job job;
	struct gate begun, may_end;
	int order;  /* from 1, once it has run */
	int result; /* of a call to its worker, if it has one */
	int finished;
};

static struct work_queue_options options;
static int jobs_run;

static void test_run(struct job *job, struct worker *worker)
{
	struct test_job *test = (struct test_job *)job;

	gate_open(&test->begun);
	gate_wait(&test->may_end);
	if (worker) {
		struct worker_file file = { .fd = -1, .root_fd = -1, .path = "" };
		g_autoptr(GBytes) table = NULL;
		struct error err;

		test->result = unwind_table_request(worker, &file, &table, &err);
	}
	test->order = g_atomic_int_add(&jobs_run, 1) + 1;
}

static void test_finish(struct job *job)
{
	((struct test_job *)job)->finished++;
}

static struct test_job blocking_job(uint64_t cgroup_id)
{
	return (struct test_job){ .job = { test_run, test_finish, .cgroup_id = cgroup_id } };
}

static struct test_job quick_job(uint64_t cgroup_id)
{
	struct test_job job = blocking_job(cgroup_id);

	gate_open(&job.may_end);
	return job;
}

static void block(struct work_queue *queue, struct test_job *job, int64_t ns)
{
	work_queue_push(queue, &job->job);
	gate_wait(&job->begun);
	test_clock_advance(ns);
}

static void finish(struct work_queue *queue, struct test_job *job)
{
	gate_open(&job->may_end);
	for (work_queue_finish_jobs(queue); !job->finished; work_queue_finish_jobs(queue))
		await_wake(&options);
}

static int set_up(void **state G_GNUC_UNUSED)
{
	options = test_queue_options();
	jobs_run = 0;
	return 0;
}

static int tear_down(void **state G_GNUC_UNUSED)
{
	test_clock_set_step(0);
	return close(options.wake_fd);
}

UNIT_TEST(a_blocked_cgroup_keeps_its_order_while_another_is_served)
{
	struct work_queue *queue = work_queue_new("test", NULL, &options);
	struct test_job first = blocking_job(1), second = quick_job(1), other = quick_job(2);

	block(queue, &first, JOB_SLOW_NS);
	work_queue_push(queue, &second.job);
	work_queue_push(queue, &other.job);
	finish(queue, &other);
	assert_true(work_queue_is_held_up(queue, 1));
	assert_false(work_queue_is_held_up(queue, 2));

	finish(queue, &first);
	finish(queue, &second);
	assert_int_equal(other.order, 1);
	assert_int_equal(first.order, 2);
	assert_int_equal(second.order, 3);
	assert_true(work_queue_free(queue));
}

UNIT_TEST(a_healthy_cgroup_is_served_while_20_are_stuck)
{
	struct work_queue *queue = work_queue_new("test", NULL, &options);
	struct test_job stuck[MAX_ACTIVE_JOBS + 4], behind = quick_job(1), healthy = quick_job(99);

	for (size_t i = 0; i < G_N_ELEMENTS(stuck); i++) {
		stuck[i] = blocking_job(i + 1);
		block(queue, &stuck[i], JOB_STUCK_NS);
	}
	work_queue_push(queue, &behind.job);
	work_queue_push(queue, &healthy.job);
	finish(queue, &healthy);
	assert_int_equal(healthy.order, 1);
	assert_true(behind.finished && !behind.order);

	for (size_t i = 0; i < G_N_ELEMENTS(stuck); i++)
		finish(queue, &stuck[i]);
	assert_true(work_queue_free(queue));
}

UNIT_TEST(a_stuck_job_that_resumes_starts_no_worker_and_the_next_job_does)
{
	struct worker_options workers = { .program = "/nonexistent" };
	struct work_queue *queue = work_queue_new("test", &workers, &options);
	struct test_job stuck = blocking_job(1), next = quick_job(1);

	block(queue, &stuck, JOB_STUCK_NS);
	assert_false(work_queue_finish_jobs(queue));
	finish(queue, &stuck);
	assert_int_equal(stuck.result, -ECANCELED);

	work_queue_push(queue, &next.job);
	finish(queue, &next);
	assert_int_equal(next.result, -ENOENT);
	assert_true(work_queue_free(queue));
}

UNIT_TEST(a_call_returns_its_job_or_else_leaves_it_to_the_queue)
{
	struct work_queue *queue = work_queue_new("test", NULL, &options);
	struct test_job late = blocking_job(1), refused = quick_job(1), other = quick_job(2);

	test_clock_set_step(JOB_SLOW_NS);
	assert_false(work_queue_call(queue, &late.job));
	test_clock_set_step(0);
	gate_wait(&late.begun);
	test_clock_advance(JOB_SLOW_NS);

	assert_false(work_queue_call(queue, &refused.job));
	assert_true(work_queue_call(queue, &other.job));
	finish(queue, &late);
	assert_true(work_queue_free(queue));
	assert_true(refused.finished && !refused.order);
	assert_true(other.order && !other.finished);
}

UNIT_TEST(a_stop_finishes_each_job_once)
{
	for (int round = 0; round < 100; round++) {
		struct work_queue *queue = work_queue_new("test", NULL, &options);
		struct test_job jobs[20];

		for (size_t i = 0; i < G_N_ELEMENTS(jobs); i++) {
			jobs[i] = quick_job(i % 3);
			work_queue_push(queue, &jobs[i].job);
		}
		assert_true(work_queue_free(queue));
		for (size_t i = 0; i < G_N_ELEMENTS(jobs); i++) {
			assert_int_equal(jobs[i].finished, 1);
			assert_int_equal(jobs[i].order > 0, jobs[i].begun.is_open);
		}
	}
}

UNIT_TEST(a_job_that_a_stop_leaves_behind_touches_nothing_of_its_owner)
{
	/* It is never freed, and so must stay within a leak checker's sight. */
	static struct work_queue *volatile queue;
	struct test_job stuck = blocking_job(1), queued = quick_job(1);
	eventfd_t raised;

	queue = work_queue_new("test", NULL, &options);
	block(queue, &stuck, JOB_SLOW_NS);
	work_queue_push(queue, &queued.job);
	test_clock_set_step(JOB_SLOW_NS);
	assert_false(work_queue_free(queue));
	assert_true(queued.finished && !queued.order);

	gate_open(&stuck.may_end);
	while (work_queue_is_held_up(queue, 1))
		g_thread_yield();
	assert_true(stuck.order && !stuck.finished);
	assert_true(eventfd_read(options.wake_fd, &raised) < 0 && errno == EAGAIN);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		FIXTURE_TEST(a_blocked_cgroup_keeps_its_order_while_another_is_served),
		FIXTURE_TEST(a_healthy_cgroup_is_served_while_20_are_stuck),
		FIXTURE_TEST(a_stuck_job_that_resumes_starts_no_worker_and_the_next_job_does),
		FIXTURE_TEST(a_call_returns_its_job_or_else_leaves_it_to_the_queue),
		FIXTURE_TEST(a_stop_finishes_each_job_once),
		FIXTURE_TEST(a_job_that_a_stop_leaves_behind_touches_nothing_of_its_owner),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
