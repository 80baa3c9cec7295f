/* The trace cache's limits and evictions, and what it tells the probes to send again. */
#include "exporter/base/clock.h"
#include "exporter/stacks/trace_cache.h"
#include "tests/unit/unit.h"

#define DEPTH 100
#define STACKS_PER_SECOND 2000
#define WINDOW_SECONDS 10

static struct control control;
static struct trace_cache *cache;

static int set_up(void **state G_GNUC_UNUSED)
{
	memset(&control, 0, sizeof(control));
	cache = trace_cache_new(&control);
	return 0;
}

static int tear_down(void **state G_GNUC_UNUSED)
{
	trace_cache_free(cache);
	return 0;
}

static struct stack_id id_of(uint64_t number, bool jit)
{
	struct stack_id id = { { number, number } };

	stack_id_mark(&id, jit);
	return id;
}

/* Does what a probe does with a new stack. */
static struct trace *send_stack(struct stack_id id, int second)
{
	struct record_stack record = { .id = id, .status = UNWIND_COMPLETE, .n_frames = DEPTH };

	for (int i = 0; i < DEPTH; i++)
		record.frames[i] =
			(stack_id_has_jit_code(&id) ? FRAME_ANONYMOUS : FRAME_KERNEL) | 0x1000;
	*sent_place(&control, &id) = id.half[0];
	return trace_cache_add(cache, &record, second * NS_PER_SECOND);
}

/* If not, the probes send the stack again with its next sample. */
static bool counts_as_sent(struct stack_id id)
{
	return *sent_place(&control, &id) == id.half[0];
}

static struct trace *use(struct stack_id id, int second)
{
	return trace_cache_use(cache, &id, second * NS_PER_SECOND);
}

static void sweep(int second)
{
	trace_cache_sweep(cache, second * NS_PER_SECOND, second * NS_PER_SECOND);
}

/* Returns the number of the first stack that found no room. */
static uint64_t fill(void)
{
	uint64_t number = 1;

	while (number < 100000 && send_stack(id_of(number, false), 0))
		number++;
	return number;
}

static void symbolize(struct trace *trace, const char *name)
{
	struct frame *frame = frame_new_marker(name);
	struct stack *stack = stack_new(&frame, 1);

	trace_set_stack(trace, stack);
	stack_unref(stack);
}

UNIT_TEST(a_stack_that_is_sent_twice_is_kept_once)
{
	struct stack_id id = id_of(1, false);
	struct trace *trace = send_stack(id, 0);

	assert_int_equal(trace->n_frames, DEPTH);
	assert_null(send_stack(id, 1));
	assert_ptr_equal(use(id, 2), trace);
}

UNIT_TEST(an_idle_trace_is_withdrawn_from_the_probes_before_it_is_evicted)
{
	struct stack_id idle = id_of(1, false), late = id_of(2, false), busy = id_of(3, false);

	send_stack(idle, 0);
	send_stack(late, 0);
	send_stack(busy, 0);
	sweep(120);
	assert_true(counts_as_sent(idle));

	use(busy, 150);
	sweep(150);
	assert_true(!counts_as_sent(idle) && !counts_as_sent(late) && counts_as_sent(busy));

	/* A probe counted this one just as it was withdrawn. */
	assert_non_null(use(late, 160));
	sweep(180);
	assert_null(use(idle, 180));
	assert_non_null(use(late, 180));
	assert_non_null(use(busy, 180));
}

UNIT_TEST(withdrawing_a_trace_spares_the_one_that_took_its_place)
{
	struct stack_id old = id_of(1, false), successor = id_of(1 + SENT_STACKS, false);

	send_stack(old, 0);
	send_stack(successor, 150);
	sweep(150);
	assert_true(counts_as_sent(successor));
}

UNIT_TEST(a_full_cache_refuses_a_stack_and_asks_for_it_again)
{
	uint64_t number = fill();
	struct stack_id refused = id_of(number, false);

	assert_in_range(number * DEPTH, 3 << 20, 4 << 20);
	/* The caller counts the samples that have no trace as lost. */
	assert_null(use(refused, 1));
	assert_false(counts_as_sent(refused));
	assert_non_null(use(id_of(1, false), 1));
}

UNIT_TEST(a_full_cache_has_room_after_two_windows_and_keeps_the_traces_in_use)
{
	struct stack_id refused = id_of(fill(), false), busy = id_of(1, false);

	for (int window = 1; window <= 2; window++) {
		assert_null(send_stack(refused, window * WINDOW_SECONDS));
		use(busy, window * WINDOW_SECONDS);
		sweep(window * WINDOW_SECONDS);
	}
	assert_non_null(send_stack(refused, 21));
	assert_non_null(use(busy, 21));
	assert_null(use(id_of(2, false), 21));
}

UNIT_TEST(jit_traces_with_the_same_symbols_become_one)
{
	struct stack_id a = id_of(1, true), b = id_of(2, true), other = id_of(3, true);
	struct trace *late = send_stack(b, 0);

	symbolize(send_stack(a, 0), "same");
	symbolize(send_stack(other, 0), "other");
	trace_cache_merge(cache);
	assert_ptr_equal(use(b, 0), late);

	symbolize(late, "same");
	trace_cache_merge(cache);
	assert_ptr_equal(use(a, 0), use(b, 0));
	assert_ptr_not_equal(use(a, 0), use(other, 0));
}

UNIT_TEST(a_jit_trace_lasts_until_its_last_counts_have_been_drained)
{
	struct stack_id id = id_of(1, true);

	send_stack(id, 0);
	/* The counts were swapped at 1 s, and took long to drain. */
	trace_cache_sweep(cache, NS_PER_SECOND, 9 * NS_PER_SECOND);
	assert_non_null(use(id, 10));
	sweep(10);
	assert_null(use(id, 10));
	trace_cache_merge(cache);
}

/* The ids of JIT stacks never return. These have several times the frames that the cache holds. */
UNIT_TEST(a_minute_of_jit_stacks_neither_fills_the_cache_nor_displaces_others)
{
	struct stack_id native = id_of(1, false);
	uint64_t number = 1;

	send_stack(native, 0);
	for (int second = 1; second <= 60; second++) {
		for (int i = 0; i < STACKS_PER_SECOND; i++)
			assert_non_null(send_stack(id_of(++number, true), second));
		if (second % WINDOW_SECONDS == 0)
			sweep(second);
		assert_non_null(use(id_of(number, true), second));
	}
	assert_non_null(use(native, 60));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		FIXTURE_TEST(a_stack_that_is_sent_twice_is_kept_once),
		FIXTURE_TEST(an_idle_trace_is_withdrawn_from_the_probes_before_it_is_evicted),
		FIXTURE_TEST(withdrawing_a_trace_spares_the_one_that_took_its_place),
		FIXTURE_TEST(a_full_cache_refuses_a_stack_and_asks_for_it_again),
		FIXTURE_TEST(a_full_cache_has_room_after_two_windows_and_keeps_the_traces_in_use),
		FIXTURE_TEST(jit_traces_with_the_same_symbols_become_one),
		FIXTURE_TEST(a_jit_trace_lasts_until_its_last_counts_have_been_drained),
		FIXTURE_TEST(a_minute_of_jit_stacks_neither_fills_the_cache_nor_displaces_others),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
