#include "tests/unit/unit.h"

#include "bpf/offcpu/offcpu.h"
#include "exporter/base/clock.h"
#include "exporter/recorder/tally.h"
#include "exporter/recorder/window_clock.h"

#define SECONDS(n) ((int64_t)((n)*NS_PER_SECOND))
#define MS(n) ((n)*NS_PER_MS)

UNIT_TEST(a_wait_on_a_bound_is_in_that_bucket)
{
	for (int bucket = 0; bucket < WAIT_BUCKETS - 1; bucket++) {
		int exponent = bucket + WAIT_MIN_EXPONENT;
		/* Below 2^-9 s a bound is no whole number. This is its last nanosecond. */
		uint64_t bound_ns =
			exponent < 0 ? NS_PER_SECOND >> -exponent : NS_PER_SECOND << exponent;

		assert_int_equal(wait_bucket(bound_ns), bucket);
		assert_int_equal(wait_bucket(bound_ns + 1), bucket + 1);
	}
	assert_int_equal(wait_bucket(0), 0);
	assert_int_equal(wait_bucket(UINT64_MAX), WAIT_BUCKETS - 1);
}

static bool advance(struct window_clock *clock, double wall, double monotonic, struct span *ret)
{
	return window_clock_advance(clock, (struct moment){ SECONDS(wall), SECONDS(monotonic) },
				    &ret->to_ns, &ret->from_ns);
}

UNIT_TEST(windows_end_on_the_wall_clock)
{
	struct window_clock clock;
	struct span edges;

	window_clock_start(&clock, SECONDS(10), (struct moment){ SECONDS(1003), SECONDS(50) });
	assert_int_equal(window_clock_deadline(&clock), SECONDS(57));
	assert_false(advance(&clock, 1009, 56, &edges));
	assert_true(advance(&clock, 1010.25, 57.25, &edges));
	assert_int_equal(edges.to_ns, SECONDS(1010));
	assert_int_equal(edges.from_ns, SECONDS(1010));

	/* A daemon that was held up makes one long window, not several empty ones. */
	assert_true(advance(&clock, 1042, 89, &edges));
	assert_int_equal(edges.to_ns, SECONDS(1040));
}

UNIT_TEST(a_step_of_the_clock_ends_the_window_at_its_true_length)
{
	for (int to = 500; to <= 5000; to += 4500) {
		struct window_clock clock;
		struct span edges;

		window_clock_start(&clock, SECONDS(10), (struct moment){ SECONDS(1000), 0 });
		assert_true(advance(&clock, to + 1, 4, &edges));
		assert_int_equal(edges.to_ns, SECONDS(1004));
		assert_int_equal(edges.from_ns, SECONDS(to + 1));
		assert_int_equal(window_clock_deadline(&clock), SECONDS(13));
	}
}

static struct stack *stack_of(const char *function)
{
	struct frame *frame = frame_new_marker(function);

	return stack_new(&frame, 1);
}

static void add_stall(struct tally *tally, const char *cgroup, int number, int64_t duration_ns)
{
	g_autofree char *function = g_strdup_printf("f%d", number);
	AUTO(labels_unref)
	struct labels *labels = LABELS_NEW({ LABEL_CGROUP, cgroup }, { LABEL_REASON, "lock" });
	AUTO(stack_unref) struct stack *stack = stack_of(function);

	tally_add_event(tally, &(struct event){ .duration_ns = duration_ns,
						.count = 1,
						.labels = labels,
						.stack = stack });
}

UNIT_TEST(like_stalls_are_one_with_their_count)
{
	AUTO(tally_free) struct tally *tally = tally_new(0);

	for (int i = 0; i < 20; i++)
		add_stall(tally, "/app", 1, MS(200 + i * 7 % 20));
	add_stall(tally, "/app", 2, MS(150));
	add_stall(tally, "/other", 1, MS(120));

	AUTO(tally_free) struct tally *copy = tally_copy(tally);
	AUTO(window_unref) struct window *window = tally_window(copy, 1);
	const struct event *stalls = (struct event *)window->events->data;

	assert_int_equal(window->events->len, 3);
	assert_int_equal(stalls[0].duration_ns, MS(219));
	assert_int_equal(stalls[0].count, 20);
	assert_int_equal(stalls[1].count, 1);
	assert_int_equal(stalls[2].count, 1);
}

UNIT_TEST(noisy_cgroups_do_not_crowd_out_a_quiet_ones_stall)
{
	AUTO(tally_free) struct tally *tally = tally_new(0);

	for (int i = 0; i < 1000; i++)
		add_stall(tally, (char[]){ '/', 'a' + i % 20, 0 }, i, SECONDS(1) + i);
	add_stall(tally, "/quiet", 0, MS(20));
	add_stall(tally, "/quiet", 0, MS(30));

	AUTO(window_unref)
	struct window *window = tally_window(tally, 1);
	const struct event *stalls = (struct event *)window->events->data;

	assert_in_range(window->events->len, 21, TALLY_MAX_EVENTS);
	assert_int_equal(stalls[0].duration_ns, SECONDS(1) + 999);
	assert_int_equal(stalls[window->events->len - 1].duration_ns, MS(30));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_wait_on_a_bound_is_in_that_bucket),
		cmocka_unit_test(windows_end_on_the_wall_clock),
		cmocka_unit_test(a_step_of_the_clock_ends_the_window_at_its_true_length),
		cmocka_unit_test(like_stalls_are_one_with_their_count),
		cmocka_unit_test(noisy_cgroups_do_not_crowd_out_a_quiet_ones_stall),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
