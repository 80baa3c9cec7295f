/* When the file cache loads, retries, releases and evicts a file. */
#include <errno.h>

#include "tests/unit/file_cache_support.h"
#include "tests/unit/unit.h"

static int set_up(void **state G_GNUC_UNUSED)
{
	test_host_start(false);
	return 0;
}

static int set_up_on_the_host_s_root(void **state G_GNUC_UNUSED)
{
	test_host_start(true);
	return 0;
}

static int tear_down(void **state G_GNUC_UNUSED)
{
	test_host_stop();
	return 0;
}

static struct file *cached(const struct test_file *file)
{
	return file_cache_by_key(test_host.cache, file->mapping.code.key);
}

static void request(const struct test_process *process)
{
	file_cache_request(test_host.cache, &process->file->mapping, &process->thread);
}

static void progress(void)
{
	await_wake(&test_host.queues);
	file_cache_progress(test_host.cache);
}

static void await_load(const struct test_file *file)
{
	while (cached(file) && cached(file)->state == FILE_LOADING)
		progress();
}

static void await_close(const struct test_file *file)
{
	while (test_file_is_open(file))
		progress();
}

/* A sample that the probes cannot unwind has the daemon request its file. */
static struct file *sample(const struct test_process *process)
{
	request(process);
	await_load(process->file);
	return cached(process->file);
}

static struct test_process *new_program(void)
{
	return test_process_new(test_file_new(), 1);
}

/* Answers the cache's request for a user, as the probes would at a sample of the process. */
static void report(const struct test_process *process)
{
	struct record_file_user record = { .code = process->file->mapping.code,
					   .thread = process->thread };

	assert_true(process->file->wants_user);
	file_cache_take_user(test_host.cache, &record);
}

static void tick(int seconds)
{
	while (seconds--) {
		test_clock_advance(NS_PER_SECOND);
		file_cache_tick(test_host.cache, test_clock_ns());
	}
}

static void sweep_after(int seconds)
{
	test_clock_advance(seconds * NS_PER_SECOND);
	file_cache_sweep(test_host.cache, test_clock_ns());
}

static void mark_used(const struct file *file)
{
	test_clock_advance(1);
	file_cache_mark_used(test_host.cache, &file->id, 1, test_clock_ns());
}

/* Whether a job, such as the symbolizer's, could open the file now. */
static bool can_open(const struct file *file)
{
	struct file_access access;

	file_access_begin(&access, file->pin, file->path);

	int r = file_access_open(&access);

	file_access_close(&access);
	file_access_end(&access);
	return r == 0;
}

UNIT_TEST(processes_share_one_load_of_a_file)
{
	struct test_process *first = new_program();

	request(first);
	assert_true(file_cache_expects(test_host.cache, first->file->mapping.code.key));

	struct file *file = sample(test_process_new(first->file, 2));

	assert_false(file_cache_expects(test_host.cache, file->key));
	assert_int_equal(first->file->loads, 1);
	assert_true(first->file->has_table);
	assert_int_equal(file_table(file)->header.file_id, file->id);
}

UNIT_TEST(an_idle_file_is_evicted_and_keeps_its_id_for_pending_samples)
{
	struct test_process *idle = new_program(), *busy = new_program();
	uint32_t id = sample(idle)->id;

	sample(busy);
	sweep_after(300);
	assert_non_null(cached(idle->file));
	mark_used(cached(busy->file));
	sweep_after(1);
	assert_true(!cached(idle->file) && !idle->file->has_table && busy->file->has_table);
	await_close(idle->file);

	sweep_after(15);
	assert_non_null(file_cache_by_id(test_host.cache, id));
	sweep_after(1);
	assert_null(file_cache_by_id(test_host.cache, id));
	assert_int_equal(file_cache_usage(test_host.cache).forgotten, 1);
	assert_int_not_equal(sample(idle)->id, id);
}

UNIT_TEST(a_full_cache_counts_each_refusal_and_evicts_the_least_recently_used)
{
	struct test_process *programs[TEST_MAX_FILES], *extra = new_program();

	for (int i = 0; i < TEST_MAX_FILES; i++)
		sample(programs[i] = new_program());
	assert_int_equal(test_host.limits_reached[LIMIT_FILES], 0);
	assert_null(sample(extra));
	assert_int_equal(test_host.limits_reached[LIMIT_FILES], 1);

	/* All are in use, so it only goes down to seven eighths. */
	for (int i = TEST_MAX_FILES; i--;)
		mark_used(cached(programs[i]->file));
	sweep_after(10);
	for (int i = 0; i < TEST_MAX_FILES; i++)
		assert_int_equal(programs[i]->file->has_table, i < TEST_MAX_FILES / 8 * 7);
	assert_non_null(sample(extra));

	/* After a window in which they were not used, it goes down to a quarter. */
	mark_used(cached(extra->file));
	sweep_after(10);
	assert_int_equal(file_cache_usage(test_host.cache).files, TEST_MAX_FILES / 4);
	assert_true(extra->file->has_table && programs[0]->file->has_table);
}

UNIT_TEST(the_size_of_the_tables_is_limited_too)
{
	struct test_process *huge = new_program(), *small = new_program();

	huge->file->table_bytes = TEST_MAX_TABLE_BYTES;
	sample(huge);
	assert_null(sample(small));
	assert_int_equal(test_host.limits_reached[LIMIT_FILES], 1);
	sweep_after(10);
	assert_int_equal(file_cache_usage(test_host.cache).table_bytes, 0);
	assert_non_null(sample(small));
}

/* The load must fail, which leaves an empty table, and be due again after so many seconds. */
static void assert_retried_after(const struct test_process *process, int seconds)
{
	uint32_t id = sample(process)->id;

	assert_true(process->file->has_table);
	tick(seconds - 1);
	assert_int_equal(sample(process)->id, id);
	tick(1);
	assert_false(process->file->has_table);
}

UNIT_TEST(a_load_whose_worker_died_is_retried_after_ever_longer_pauses)
{
	struct test_process *process = new_program();

	process->file->load_result = -EPIPE;
	for (int seconds = 1; seconds <= 256; seconds *= 2)
		assert_retried_after(process, seconds);
	assert_retried_after(process, 256);

	process->file->load_result = 0;
	sample(process);
	tick(1000);
	assert_true(process->file->has_table);
	assert_int_equal(process->file->loads, 11);
}

UNIT_TEST(a_file_that_the_worker_rejects_gets_the_longest_pause_at_once)
{
	struct test_process *process = new_program();

	process->file->load_result = -ENOEXEC;
	assert_retried_after(process, 256);
}

UNIT_TEST(a_file_that_cannot_be_opened_gets_an_empty_table_after_nine_tries)
{
	struct test_process *process = new_program();

	test_file_delete(process->file);
	for (int i = 0; i < 8; i++)
		assert_int_equal(sample(process)->state, FILE_MISSED);
	assert_retried_after(process, 1);
	assert_int_equal(process->file->loads, 0);
}

UNIT_TEST(a_file_is_found_by_its_path_after_its_user_has_gone_unless_it_has_changed)
{
	struct test_process *same = new_program(), *changed = new_program();

	test_process_exit(same);
	test_process_exit(changed);
	assert_int_equal(truncate(changed->file->mapping.path, 1), 0);
	assert_int_equal(sample(same)->state, FILE_READY);
	assert_int_equal(sample(changed)->state, FILE_MISSED);
}

UNIT_TEST(a_file_is_released_two_ticks_after_its_last_user_and_keeps_its_table)
{
	struct test_process *process = new_program();
	struct file *file = sample(process);

	test_file_delete(process->file);
	tick(10);
	test_process_exit(process);
	tick(1);
	/* The process's last samples can still be symbolized. */
	assert_true(can_open(file));
	tick(1);
	await_close(process->file);
	assert_false(can_open(file));
	assert_true(process->file->has_table);
}

UNIT_TEST(another_user_keeps_a_file_pinned)
{
	struct test_process *first = new_program(), *second = test_process_new(first->file, 2);
	struct file *file = sample(first);

	test_process_exit(first);
	tick(1);
	report(second);
	assert_false(first->file->wants_user);
	test_file_delete(first->file);
	tick(10);
	assert_true(can_open(file));

	test_process_exit(second);
	tick(2);
	await_close(first->file);
}

UNIT_TEST(a_running_job_keeps_its_file_open_until_it_ends)
{
	struct test_process *process = new_program();
	struct file *file = sample(process);
	struct file_access access;

	file_access_begin(&access, file->pin, file->path);
	test_file_delete(process->file);
	test_process_exit(process);
	tick(10);
	assert_true(can_open(file));
	assert_null(file_pins_take_released(test_host.pins));
	file_access_end(&access);

	g_autoptr(GArray) to_unmap = file_pins_take_released(test_host.pins);

	assert_int_equal(g_array_index(to_unmap, uint64_t, 0), file->key);
	await_close(process->file);
}

UNIT_TEST(a_file_on_the_host_s_root_stays_pinned_until_it_is_deleted)
{
	struct test_process *process = new_program();

	sample(process);
	test_process_exit(process);
	tick(10);
	assert_true(test_file_is_open(process->file) && !process->file->wants_user);
	test_file_delete(process->file);
	tick(2);
	await_close(process->file);
}

UNIT_TEST(beyond_the_budget_the_oldest_pin_loses_its_descriptors_and_that_is_counted)
{
	struct test_process *programs[TEST_MAX_PINS + 1];

	for (int i = 0; i <= TEST_MAX_PINS; i++)
		sample(programs[i] = new_program());
	assert_int_equal(test_host.limits_reached[LIMIT_DESCRIPTORS], 1);
	await_close(programs[0]->file);
	for (int i = 0; i <= TEST_MAX_PINS; i++)
		assert_int_equal(test_file_is_open(programs[i]->file), i > 0);
	assert_true(can_open(cached(programs[0]->file)));
}

/* Returns the file whose load now blocks cgroup 1. */
static struct test_file *block_cgroup(void)
{
	struct test_process *process = new_program();

	process->file->blocks = true;
	request(process);
	gate_wait(&process->file->load_begun);
	return process->file;
}

UNIT_TEST(a_library_that_was_met_through_a_blocked_cgroup_is_loaded_through_another)
{
	struct test_file *blocking = block_cgroup(), *library = test_file_new();

	request(test_process_new(library, 1));
	tick(1);
	assert_false(library->wants_user);
	tick(1);
	assert_int_equal(library->except_cgroup_id, 1);
	report(test_process_new(library, 2));
	await_load(library);
	assert_true(library->has_table && !blocking->has_table);

	gate_open(&blocking->load_may_end);
	await_load(blocking);
	tick(1);
	assert_true(blocking->has_table && !blocking->wants_user);
}

UNIT_TEST(a_stuck_load_is_no_longer_expected_but_is_not_evicted)
{
	struct test_file *blocking = block_cgroup();

	sweep_after(1000);
	assert_int_equal(cached(blocking)->state, FILE_LOADING);
	assert_false(file_cache_expects(test_host.cache, blocking->mapping.code.key));
	gate_open(&blocking->load_may_end);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		FIXTURE_TEST(processes_share_one_load_of_a_file),
		FIXTURE_TEST(an_idle_file_is_evicted_and_keeps_its_id_for_pending_samples),
		FIXTURE_TEST(a_full_cache_counts_each_refusal_and_evicts_the_least_recently_used),
		FIXTURE_TEST(the_size_of_the_tables_is_limited_too),
		FIXTURE_TEST(a_load_whose_worker_died_is_retried_after_ever_longer_pauses),
		FIXTURE_TEST(a_file_that_the_worker_rejects_gets_the_longest_pause_at_once),
		FIXTURE_TEST(a_file_that_cannot_be_opened_gets_an_empty_table_after_nine_tries),
		FIXTURE_TEST(
			a_file_is_found_by_its_path_after_its_user_has_gone_unless_it_has_changed),
		FIXTURE_TEST(a_file_is_released_two_ticks_after_its_last_user_and_keeps_its_table),
		FIXTURE_TEST(another_user_keeps_a_file_pinned),
		FIXTURE_TEST(a_running_job_keeps_its_file_open_until_it_ends),
		cmocka_unit_test_setup_teardown(
			a_file_on_the_host_s_root_stays_pinned_until_it_is_deleted,
			set_up_on_the_host_s_root, tear_down),
		FIXTURE_TEST(
			beyond_the_budget_the_oldest_pin_loses_its_descriptors_and_that_is_counted),
		FIXTURE_TEST(
			a_library_that_was_met_through_a_blocked_cgroup_is_loaded_through_another),
		FIXTURE_TEST(a_stuck_load_is_no_longer_expected_but_is_not_evicted),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
