/* A close that blocks, as on a file server that has gone, never holds up the pins' own thread. */
#include <sys/syscall.h>

#include "tests/unit/file_cache_support.h"
#include "tests/unit/unit.h"

static struct gate close_begun, close_may_end;
static int closes_on_this_thread;

/* This replaces libc's. It takes each test file for one whose server does not answer. */
int close(int fd)
{
	g_autofree char *link = g_strdup_printf("/proc/self/fd/%d", fd);
	g_autofree char *target = g_file_read_link(link, NULL);

	if (target && strstr(target, "/cpulens-files-") && g_str_has_suffix(target, ".so")) {
		if (gettid() == getpid()) {
			closes_on_this_thread++;
		} else {
			gate_open(&close_begun);
			gate_wait(&close_may_end);
		}
	}
	return syscall(SYS_close, fd);
}

static int set_up(void **state G_GNUC_UNUSED)
{
	close_begun = close_may_end = (struct gate){};
	closes_on_this_thread = 0;
	test_host_start(false);
	return 0;
}

static int tear_down(void **state G_GNUC_UNUSED)
{
	gate_open(&close_may_end);
	test_host_stop();
	return 0;
}

struct pinned {
	struct test_file *file;
	struct file_pin *pin;
};

static struct pinned pin_new_file(uint64_t cgroup_id)
{
	int before = closes_on_this_thread;
	struct test_file *file = test_file_new();
	struct test_process *user = test_process_new(file, cgroup_id);

	closes_on_this_thread = before; /* writing the file has closed it */
	return (struct pinned){ file, file_pin_new(test_host.pins, &file->mapping, &user->thread) };
}

static void progress(void)
{
	g_autoptr(GArray) released G_GNUC_UNUSED = file_pins_take_released(test_host.pins);
}

static void await_close(const struct test_file *file)
{
	while (test_file_is_open(file)) {
		await_wake(&test_host.queues);
		progress();
	}
}

UNIT_TEST(closes_behind_a_stuck_one_wait_for_it_and_their_cgroup_gets_no_more_pins)
{
	struct pinned stuck = pin_new_file(1), behind = pin_new_file(1);

	file_pin_free(stuck.pin);
	file_pin_free(behind.pin);
	gate_wait(&close_begun);
	test_clock_advance(JOB_STUCK_NS);
	progress();
	assert_int_equal(closes_on_this_thread, 0);
	assert_true(test_file_is_open(behind.file));

	struct pinned refused = pin_new_file(1), other = pin_new_file(2);

	assert_false(test_file_is_open(refused.file));
	assert_true(test_file_is_open(other.file));

	gate_open(&close_may_end);
	await_close(behind.file);
	assert_int_equal(closes_on_this_thread, 0);
	file_pin_free(refused.pin);
	file_pin_free(other.pin);
}

UNIT_TEST(making_room_does_not_wait_for_a_close_and_stays_within_the_budget)
{
	struct pinned all[TEST_MAX_PINS + 2];

	for (size_t i = 0; i < G_N_ELEMENTS(all); i++)
		all[i] = pin_new_file(1 + i);
	assert_int_equal(closes_on_this_thread, 0);
	assert_int_equal(test_host.limits_reached[LIMIT_DESCRIPTORS], 2);
	assert_true(test_file_is_open(all[TEST_MAX_PINS].file));
	assert_false(test_file_is_open(all[TEST_MAX_PINS + 1].file));

	gate_open(&close_may_end);
	await_close(all[0].file);
	for (size_t i = 0; i < G_N_ELEMENTS(all); i++)
		file_pin_free(all[i].pin);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		FIXTURE_TEST(
			closes_behind_a_stuck_one_wait_for_it_and_their_cgroup_gets_no_more_pins),
		FIXTURE_TEST(making_room_does_not_wait_for_a_close_and_stays_within_the_budget),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
