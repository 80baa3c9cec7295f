#include "exporter/query/recordings.h"
#include "tests/store/windows.h"
#include "tests/unit/unit.h"

static char *add(struct recordings *recordings, int n_samples)
{
	AUTO(window_unref) struct window *window = make_window(0, 5);

	add_sample(window, "main", 1);

	struct sample sample = g_array_index(window->samples, struct sample, 0);

	for (int i = 1; i < n_samples; i++)
		samples_append(window->samples, &sample);
	return recordings_add(recordings, window, "Probed libc.");
}

static bool is_kept(struct recordings *recordings, const char *id)
{
	g_autofree char *remark = NULL;
	AUTO(window_unref) struct window *window = recordings_find(recordings, id, &remark);

	if (window)
		assert_string_equal(remark, "Probed libc.");
	return window;
}

UNIT_TEST(the_oldest_goes_when_there_are_too_many)
{
	struct recordings *recordings = recordings_new();
	g_autofree char *first = add(recordings, 1), *second = add(recordings, 1);

	for (int i = 2; i < RECORDINGS_MAX; i++)
		g_free(add(recordings, 1));
	assert_true(is_kept(recordings, first));
	g_free(add(recordings, 1));
	assert_false(is_kept(recordings, first));
	assert_true(is_kept(recordings, second));
	recordings_free(recordings);
}

UNIT_TEST(one_that_is_too_large_is_kept_alone)
{
	struct recordings *recordings = recordings_new();
	g_autofree char *small = add(recordings, 1);
	g_autofree char *large = add(recordings, RECORDINGS_MAX_SAMPLES + 1);

	assert_false(is_kept(recordings, small));
	assert_true(is_kept(recordings, large));
	g_free(add(recordings, 1));
	assert_false(is_kept(recordings, large));
	recordings_free(recordings);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_oldest_goes_when_there_are_too_many),
		cmocka_unit_test(one_that_is_too_large_is_kept_alone),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
