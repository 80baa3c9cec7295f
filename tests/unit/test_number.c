#include "tests/unit/unit.h"

#include <glib.h>
#include <math.h>
#include <string.h>

#include "exporter/formats/metrics/number.h"

static const char *spelled(char text[NUMBER_MAX_BYTES], double value)
{
	*number_put_double(text, value) = '\0';
	return text;
}

UNIT_TEST(numbers_are_spelled_plainly)
{
	char text[NUMBER_MAX_BYTES];

	assert_string_equal(spelled(text, 0), "0");
	assert_string_equal(spelled(text, 1000), "1000");
	assert_string_equal(spelled(text, 548282 / 100.0), "5482.82");
	assert_string_equal(spelled(text, 5e-9), "0.000000005");
	assert_string_equal(spelled(text, -0.1), "-0.1");
	assert_string_equal(spelled(text, 0.1 + 0.2), "0.30000000000000004");
	assert_string_equal(spelled(text, 1e300), "1e+300");
	assert_string_equal(spelled(text, -INFINITY), "-Inf");
	assert_string_equal(spelled(text, NAN), "NaN");
	*number_put_integer(text, UINT64_MAX) = '\0';
	assert_string_equal(text, "18446744073709551615");
}

UNIT_TEST(every_number_reads_back)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(1);
	char text[NUMBER_MAX_BYTES];

	for (int i = 0; i < 20000; i++) {
		uint64_t bits = (uint64_t)g_rand_int(random) << 32 | g_rand_int(random);
		double values[] = { 0, (bits >> i % 64) / 1e9, (bits >> i % 64) / 100.0 };

		memcpy(&values[0], &bits, sizeof(bits));
		for (size_t j = 0; j < G_N_ELEMENTS(values); j++)
			assert_true(isnan(values[j]) ||
				    g_ascii_strtod(spelled(text, values[j]), NULL) == values[j]);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(numbers_are_spelled_plainly),
		cmocka_unit_test(every_number_reads_back),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
