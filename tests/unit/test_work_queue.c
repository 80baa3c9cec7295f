/* A stop finishes every job of a work queue, but for one that is stuck. */
#include <errno.h>
#include <sys/eventfd.h>

#include "exporter/base/cleanup.h"
#include "exporter/worker/work_queue.h"
#include "tests/unit/unit.h"

struct gated_job {
	struct job job;
	int begun, may_end, ended, finished;
};

static void await(const int *flag)
{
	while (!g_atomic_int_get(flag))
		g_usleep(1000);
}

static void gated_run(struct job *job, struct worker *worker G_GNUC_UNUSED)
{
	struct gated_job *gated = (struct gated_job *)job;

	g_atomic_int_set(&gated->begun, true);
	await(&gated->may_end);
	g_atomic_int_set(&gated->ended, true);
}

static void gated_finish(struct job *job)
{
	((struct gated_job *)job)->finished++;
}

UNIT_TEST(a_stop_finishes_each_job_once)
{
	AUTO_CLOSE int wake_fd = eventfd(0, EFD_CLOEXEC);

	for (int round = 0; round < 100; round++) {
		struct work_queue *queue = work_queue_new("test", NULL, wake_fd);
		struct gated_job jobs[20];

		for (size_t i = 0; i < G_N_ELEMENTS(jobs); i++) {
			jobs[i] = (struct gated_job){ .job = { gated_run, gated_finish, i % 3 },
						      .may_end = true };
			work_queue_push(queue, &jobs[i].job);
		}
		assert_true(work_queue_free(queue));
		for (size_t i = 0; i < G_N_ELEMENTS(jobs); i++) {
			assert_int_equal(jobs[i].finished, 1);
			assert_int_equal(jobs[i].ended, jobs[i].begun);
		}
	}
}

UNIT_TEST(a_job_that_a_stop_leaves_behind_touches_nothing_of_its_owner)
{
	static struct gated_job stuck = { .job = { gated_run, gated_finish, 1 } };
	static struct gated_job queued = { .job = { gated_run, gated_finish, 1 } };
	AUTO_CLOSE int wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	struct work_queue *queue = work_queue_new("test", NULL, wake_fd);
	eventfd_t raised;

	work_queue_push(queue, &stuck.job);
	work_queue_push(queue, &queued.job);
	await(&stuck.begun);
	assert_false(work_queue_free(queue));
	assert_true(queued.finished && !queued.begun);

	g_atomic_int_set(&stuck.may_end, true);
	while (work_queue_is_held_up(queue, 1))
		g_usleep(1000);
	assert_true(stuck.ended && !stuck.finished);
	assert_true(eventfd_read(wake_fd, &raised) < 0 && errno == EAGAIN);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_stop_finishes_each_job_once),
		cmocka_unit_test(a_job_that_a_stop_leaves_behind_touches_nothing_of_its_owner),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
