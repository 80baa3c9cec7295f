#include "tests/unit/unit.h"

#include <errno.h>
#include <glib.h>

#include "exporter/base/clock.h"
#include "exporter/base/units.h"

/* Returns the value, or the error. */
static int64_t parsed(int (*parse)(const char *, int64_t *), const char *text)
{
	int64_t value;
	int r = parse(text, &value);

	return r < 0 ? r : value;
}

UNIT_TEST(durations)
{
	const char *bad[] = { "", "10", "s", "1.5s", "-1s", "30m1h", "1s1s", "1 s", "1s ", "1us" };

	assert_int_equal(parsed(duration_parse, "0"), 0);
	assert_int_equal(parsed(duration_parse, "1h30m"), 5400 * NS_PER_SECOND);
	assert_int_equal(parsed(duration_parse, "1m5ms"), 60005 * NS_PER_MS);
	assert_int_equal(parsed(duration_parse, "250ms"), 250 * NS_PER_MS);
	assert_int_equal(parsed(duration_parse, "1y2w1d"), NS_PER_SECOND * 380 * 86400);
	assert_int_equal(parsed(duration_parse, "300y"), -ERANGE);
	assert_int_equal(parsed(duration_parse, "99999999999999999999999ms"), -ERANGE);
	for (size_t i = 0; i < G_N_ELEMENTS(bad); i++)
		assert_int_equal(parsed(duration_parse, bad[i]), -EINVAL);
}

UNIT_TEST(sizes)
{
	const char *bad[] = { "", "10", "GB", "1G", "1gb", "-1GB", "1.GB", "1 GB", "1e3B", "1iB" };

	assert_int_equal(parsed(size_parse, "0"), 0);
	assert_int_equal(parsed(size_parse, "7B"), 7);
	assert_int_equal(parsed(size_parse, "512MB"), 512 << 20);
	assert_int_equal(parsed(size_parse, "1.5GiB"), 3 << 29);
	assert_int_equal(parsed(size_parse, "8192PB"), -ERANGE);
	for (size_t i = 0; i < G_N_ELEMENTS(bad); i++)
		assert_int_equal(parsed(size_parse, bad[i]), -EINVAL);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(durations),
		cmocka_unit_test(sizes),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
