/* The allowance of the probes, the mappings that they follow, and the test for steady growth. */
#include "exporter/query/explain/memory_changes.h"
#include "exporter/sources/alloc/allowance.h"
#include "exporter/sources/alloc/regions.h"
#include "tests/unit/unit.h"

#define PAGE 4096
#define PAGES 64
#define MIB 1048576.0
#define LEAD_NS (100 * NS_PER_MS)

/* The probes take `rate` of a CPU from `from_ns` on. Returns when they are stopped, or 0. */
static int64_t stop_of(int64_t duration_ns, double rate, int64_t from_ns)
{
	g_autofree struct allowance *allowance = g_new0(struct allowance, 1);

	allowance->percent = 20;
	allowance->duration_ns = duration_ns;
	for (int64_t now_ns = 0; now_ns < duration_ns; now_ns += 13 * NS_PER_MS)
		if (!allowance_check(allowance, now_ns, MAX(now_ns - from_ns, 0) * rate, LEAD_NS))
			return now_ns;
	return 0;
}

static void the_probes_stop_before_their_share_and_only_then(void **state G_GNUC_UNUSED)
{
	assert_int_equal(stop_of(600 * NS_PER_SECOND, 0.14, 0), 0);
	assert_int_equal(stop_of(NS_PER_SECOND / 2, 0.9, 0), 0);
	for (int quarters = 1; quarters < 32; quarters *= 2) {
		double rate = quarters / 4.0;

		for (int64_t from_ns = 0; from_ns < 200 * NS_PER_SECOND;
		     from_ns += 99 * NS_PER_SECOND) {
			int64_t stop_ns = stop_of(600 * NS_PER_SECOND, rate, from_ns);

			assert_in_range((stop_ns + LEAD_NS / 2.0 - from_ns) * rate,
					NS_PER_SECOND / 4, 0.8 * NS_PER_SECOND);
		}
	}
}

static void add_bytes(void *sums, const struct place *place, const struct held_block *block)
{
	((uint64_t(*)[4])sums)[place->pid][block->site] += block->weight;
}

static void regions_agree_with_a_table_of_pages(void **state G_GNUC_UNUSED)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(1);
	g_autoptr(GTree) regions = regions_new();
	uint8_t sites[2][2 * PAGES] = {};

	for (int round = 0; round < 2000; round++) {
		uint32_t pid = g_rand_int_range(random, 0, 2),
			 site = g_rand_int_range(random, 0, 4);
		uint64_t first = g_rand_int_range(random, 0, PAGES),
			 count = g_rand_int_range(random, 1, PAGES / 4);
		uint64_t found[2][4] = {}, expected[2][4] = {};
		struct region_change change = { { pid, 0, first * PAGE },
						count * PAGE - round % 7,
						{ .weight = site ? count * PAGE : 0,
						  .site = site } };

		assert_true(regions_apply(regions, &change, PAGE));
		memset(&sites[pid][first], site, count);
		regions_visit(regions, add_bytes, found);
		for (int each = 0; each < 2; each++)
			for (int page = 0; page < 2 * PAGES; page++)
				expected[each][sites[each][page]] += sites[each][page] ? PAGE : 0;
		assert_memory_equal(found, expected, sizeof(found));
	}
}

enum curve {
	LEAK,
	SAWTOOTH_LEAK,
	LATE_LEAK,
	SAWTOOTH,
	STEP,
	WARM_UP,
	RESTARTED,
	TRICKLE,
	SHAPES
};

static double mib_at(enum curve shape, int step)
{
	const double all[SHAPES] = {
		[LEAK] = 100 + step,
		[SAWTOOTH_LEAK] = 100 + step + step % 7 * 10,
		[LATE_LEAK] = 100 + MAX(step - 100, 0) * 5,
		[SAWTOOTH] = 100 + (step + 3) % 7 * 30,
		[STEP] = step < 60 ? 100 : 900,
		[WARM_UP] = 100 + MIN(step, 60) * 10,
		[RESTARTED] = 100 + step % 117 * 10,
		[TRICKLE] = 4000 + step,
	};

	return all[shape];
}

static void only_steady_growth_that_goes_on_is_a_rise(void **state G_GNUC_UNUSED)
{
	for (enum curve shape = 0; shape < SHAPES; shape++) {
		struct level levels[120];

		for (int step = 0; step < 120; step++)
			levels[step] =
				(struct level){ { step, step + 1 }, mib_at(shape, step) * MIB };

		struct rise rise = find_rise(levels, 120);

		assert_int_equal(span_empty(rise.span) ? -1 : (int)shape,
				 shape <= LATE_LEAK ? (int)shape : -1);
		if (shape == LATE_LEAK)
			assert_in_range(rise.span.from_ns, 90, 101);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_probes_stop_before_their_share_and_only_then),
		cmocka_unit_test(regions_agree_with_a_table_of_pages),
		cmocka_unit_test(only_steady_growth_that_goes_on_is_a_rise),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
