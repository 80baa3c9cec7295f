/* Which job runs next, and what a cgroup whose job never returns can cost the others. */
#include "exporter/worker/job_scheduler.h"
#include "tests/unit/unit.h"

#define MAX_STUCK 32
/* Cgroups 100 to 199 are in one pod, 200 to 299 in another, and so on. */
#define POD(n) (UINT64_C(100) * (n))

struct fixture {
	struct job_scheduler *scheduler;
	struct job jobs[256];
	size_t n_jobs;
	int64_t now_ns;
	GQueue skipped;
	unsigned int tenant_lookups;
};

static struct fixture f;

static uint64_t tenant_of(void *context G_GNUC_UNUSED, uint64_t cgroup_id)
{
	f.tenant_lookups++;
	return 1 + cgroup_id / POD(1);
}

static int set_up(void **state G_GNUC_UNUSED)
{
	f = (struct fixture){ .scheduler = job_scheduler_new(
				      &(struct job_limits){ MAX_STUCK, .tenant_of = tenant_of }) };
	return 0;
}

static int tear_down(void **state G_GNUC_UNUSED)
{
	job_scheduler_skip_all(f.scheduler, &f.skipped);
	g_queue_clear(&f.skipped);
	job_scheduler_free(f.scheduler);
	return 0;
}

static struct job *add(uint64_t cgroup_id)
{
	struct job *job = &f.jobs[f.n_jobs++];

	job->cgroup_id = cgroup_id;
	job_scheduler_add(f.scheduler, job);
	return job;
}

static struct job *start(void)
{
	return job_scheduler_start(f.scheduler, f.now_ns);
}

/* The job must be the next to start. It takes `ns`, and then ends. */
static void run(struct job *job, int64_t ns, bool slept)
{
	assert_ptr_equal(start(), job);
	f.now_ns += ns;
	job_scheduler_end(f.scheduler, job, slept, f.now_ns);
}

/* Starts a job that does not return, and lets it become slow. */
static struct job *block(uint64_t cgroup_id)
{
	struct job *job = add(cgroup_id);

	assert_ptr_equal(start(), job);
	f.now_ns += JOB_SLOW_NS;
	return job;
}

static bool is_held_up(uint64_t cgroup_id)
{
	return job_scheduler_is_held_up(f.scheduler, cgroup_id, f.now_ns);
}

static bool is_prompt(uint64_t cgroup_id)
{
	return job_scheduler_is_prompt(f.scheduler, cgroup_id, f.now_ns);
}

static struct job *next_skipped(void)
{
	job_scheduler_skip_stuck(f.scheduler, f.now_ns, &f.skipped);
	return g_queue_pop_head(&f.skipped);
}

UNIT_TEST(one_cgroup_s_jobs_run_in_order_and_never_together)
{
	struct job *first = block(1), *second = add(1), *third = add(1);

	assert_null(start());
	job_scheduler_end(f.scheduler, first, true, f.now_ns);
	run(second, 0, false);
	run(third, 0, false);
	assert_false(job_scheduler_has_queued(f.scheduler));
}

UNIT_TEST(another_cgroup_s_job_starts_once_the_running_one_is_slow)
{
	struct job *slow = add(1), *other = add(2);

	assert_ptr_equal(start(), slow);
	f.now_ns += JOB_SLOW_NS - 1;
	assert_null(start());
	assert_false(is_held_up(1));

	f.now_ns++;
	assert_true(is_held_up(1));
	assert_false(is_held_up(2));
	run(other, 0, false);
	assert_int_equal(f.tenant_lookups, 0);
}

UNIT_TEST(a_cgroup_that_has_slept_yields_but_one_that_waited_for_a_cpu_does_not)
{
	struct job *first = add(1), *second = add(1), *third = add(1), *other = add(2);

	run(first, NS_PER_SECOND, false);
	run(second, NS_PER_MS, true);
	run(other, 0, false);
	run(third, 0, false);
}

UNIT_TEST(a_cgroup_can_keep_a_caller_waiting_for_2_s_a_minute)
{
	run(add(1), NS_PER_SECOND, true);
	assert_true(is_prompt(1));
	run(add(1), NS_PER_SECOND, true);
	assert_false(is_prompt(1));
	assert_true(is_prompt(2));
	f.now_ns += 60 * NS_PER_SECOND;
	assert_true(is_prompt(1));
}

UNIT_TEST(only_a_stuck_cgroup_s_jobs_are_skipped)
{
	block(1);

	struct job *behind = add(1), *other = add(2);

	f.now_ns = JOB_STUCK_NS - 1;
	assert_null(next_skipped());
	f.now_ns++;
	assert_ptr_equal(next_skipped(), behind);
	assert_null(next_skipped());
	run(other, 0, false);
}

UNIT_TEST(jobs_can_be_skipped_by_cgroup_and_subject)
{
	struct job *unwanted = add(1), *other_subject = add(1), *other_cgroup = add(2);

	unwanted->subject = other_cgroup->subject = &f;
	job_scheduler_skip(f.scheduler, 1, &f, &f.skipped);
	assert_ptr_equal(next_skipped(), unwanted);
	run(other_subject, 0, false);
	run(other_cgroup, 0, false);
}

UNIT_TEST(stuck_jobs_make_room_for_healthy_cgroups)
{
	for (int pod = 1; pod <= MAX_ACTIVE_JOBS; pod++)
		block(POD(pod));

	struct job *healthy = add(1);

	assert_null(start());
	assert_false(is_prompt(1));
	f.now_ns = JOB_STUCK_NS;
	assert_null(next_skipped());
	assert_true(is_prompt(1));
	run(healthy, 0, false);
}

UNIT_TEST(the_number_of_stuck_jobs_is_bounded)
{
	struct job *last = NULL;

	for (int pod = 1; pod <= MAX_ACTIVE_JOBS + MAX_STUCK; pod++) {
		last = block(POD(pod));
		f.now_ns += JOB_STUCK_NS;
	}

	struct job *refused = add(1);

	assert_null(start());
	assert_ptr_equal(next_skipped(), refused);
	job_scheduler_end(f.scheduler, last, true, f.now_ns);
	run(add(1), 0, false);
}

UNIT_TEST(a_pod_cannot_take_every_thread_by_making_cgroups)
{
	for (int i = 0; i < MAX_JOBS_PER_TENANT; i++)
		block(POD(1) + i);

	struct job *sibling = add(POD(1) + 99);

	assert_null(start());
	assert_false(is_prompt(sibling->cgroup_id));
	/* So the file cache looks elsewhere for the libraries that it met through that cgroup. */
	assert_true(is_held_up(sibling->cgroup_id));
	assert_false(is_held_up(POD(2)));
	run(add(POD(2)), 0, false);
	assert_int_equal(f.tenant_lookups, MAX_JOBS_PER_TENANT + 2);

	f.now_ns += JOB_STUCK_NS;
	assert_ptr_equal(next_skipped(), sibling);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		FIXTURE_TEST(one_cgroup_s_jobs_run_in_order_and_never_together),
		FIXTURE_TEST(another_cgroup_s_job_starts_once_the_running_one_is_slow),
		FIXTURE_TEST(a_cgroup_that_has_slept_yields_but_one_that_waited_for_a_cpu_does_not),
		FIXTURE_TEST(a_cgroup_can_keep_a_caller_waiting_for_2_s_a_minute),
		FIXTURE_TEST(only_a_stuck_cgroup_s_jobs_are_skipped),
		FIXTURE_TEST(jobs_can_be_skipped_by_cgroup_and_subject),
		FIXTURE_TEST(stuck_jobs_make_room_for_healthy_cgroups),
		FIXTURE_TEST(the_number_of_stuck_jobs_is_bounded),
		FIXTURE_TEST(a_pod_cannot_take_every_thread_by_making_cgroups),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
