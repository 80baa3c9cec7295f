/* The symbolizer's cache and its waiting traces. test_new_runtime.c has the runtimes' frames. */
#include <glib/gstdio.h>

#include "exporter/base/clock.h"
#include "tests/unit/fake_symbols.h"

#define F FRAME_IN_FILE

static struct trace *trace_from(enum unwind_status status, const uint64_t *frames, uint32_t n)
{
	struct trace *trace = trace_new(0);

	trace_fill(trace, frames, n, status, &(struct process_ref){});
	return trace;
}

#define TRACE(status, ...) \
	trace_from(status, (uint64_t[]){ __VA_ARGS__ }, sizeof((uint64_t[]){ __VA_ARGS__ }) / 8)

static bool is_cached(struct fake_symbols *fake, uint64_t raw)
{
	AUTO(trace_unref) struct trace *trace = TRACE(UNWIND_COMPLETE, raw);

	stack_unref(symbolizer_stack(fake->symbolizer, trace));
	return trace->stack != NULL;
}

UNIT_TEST(a_stack_is_provisional_until_its_symbols_arrive)
{
	AUTO(fake_symbols_free) struct fake_symbols *fake = fake_symbols_new(NULL);
	AUTO(trace_unref) struct trace *trace = TRACE(UNWIND_COMPLETE, F(1, 0x10), F(1, 0x20));

	fake->slow_frame = F(1, 0x10);
	assert_false(fake_symbols_look_up(fake, trace));
	assert_functions(fake, trace, "app+0x10 f1_20");
	symbolizer_tick(fake->symbolizer, 0);
	assert_null(trace->stack);

	fake->slow_frame = 0;
	symbolizer_receive(fake->symbolizer, 0);
	symbolizer_tick(fake->symbolizer, 0);
	assert_non_null(trace->stack);
	assert_functions(fake, trace, "f1_10 f1_20");
}

UNIT_TEST(traces_share_the_frames_that_are_cached)
{
	AUTO(fake_symbols_free) struct fake_symbols *fake = fake_symbols_new(NULL);
	AUTO(trace_unref) struct trace *first = TRACE(UNWIND_TRUNCATED, F(1, 0x10), F(2, 0x10));
	AUTO(trace_unref) struct trace *second = TRACE(UNWIND_BROKEN, F(1, 0x30), F(2, 0x10));

	assert_true(fake_symbols_look_up(fake, first));
	assert_true(fake_symbols_look_up(fake, second));
	assert_int_equal(fake->n_lookups, 3);
	assert_functions(fake, first, "f1_10 f2_10 [truncated]");
	assert_functions(fake, second, "f1_30 f2_10 [broken]");
}

UNIT_TEST(a_failing_file_holds_nobody_up_and_can_recover)
{
	AUTO(fake_symbols_free) struct fake_symbols *fake = fake_symbols_new(NULL);
	AUTO(trace_unref) struct trace *trace = TRACE(UNWIND_COMPLETE, F(1, 0x10));

	fake->failing_file = 1;
	assert_true(symbolizer_prepare(fake->symbolizer, trace));
	symbolizer_tick(fake->symbolizer, 0);
	assert_functions(fake, trace, "app+0x10");

	fake->failing_file = 0;
	assert_true(fake_symbols_look_up(fake, trace));
	assert_functions(fake, trace, "f1_10");
}

UNIT_TEST(a_forgotten_file_s_frames_are_pruned_after_a_while)
{
	AUTO(fake_symbols_free) struct fake_symbols *fake = fake_symbols_new(NULL);
	AUTO(trace_unref) struct trace *early = TRACE(UNWIND_COMPLETE, F(1, 0x10), F(2, 0x10));
	AUTO(trace_unref) struct trace *late = TRACE(UNWIND_COMPLETE, F(1, 0x10), F(2, 0x10));

	assert_true(fake_symbols_look_up(fake, early));
	fake->forgotten_file = 2;
	symbolizer_tick(fake->symbolizer, 29 * NS_PER_SECOND);
	assert_true(is_cached(fake, F(2, 0x10)));
	symbolizer_tick(fake->symbolizer, 30 * NS_PER_SECOND);
	assert_functions(fake, late, "f1_10 [unknown]");
	assert_functions(fake, early, "f1_10 f2_10");
}

/* Fills one generation of the cache with new frames of that file. */
static void flood(struct fake_symbols *fake, uint32_t file_id)
{
	for (uint32_t offset = 0; offset < SYMBOLIZER_GENERATION_FRAMES; offset++)
		fake_request(fake, F(file_id, offset));
	fake_send(fake, true);
	symbolizer_receive(fake->symbolizer, 0);
	assert_true(symbolizer_is_full(fake->symbolizer));
	symbolizer_tick(fake->symbolizer, 0);
	assert_false(symbolizer_is_full(fake->symbolizer));
}

UNIT_TEST(eviction_spares_the_frames_of_a_waiting_trace)
{
	AUTO(fake_symbols_free) struct fake_symbols *fake = fake_symbols_new(NULL);
	AUTO(trace_unref) struct trace *done = TRACE(UNWIND_COMPLETE, F(1, 0x30));
	AUTO(trace_unref) struct trace *waiting = TRACE(UNWIND_COMPLETE, F(1, 0x10), F(1, 0x20));

	fake->slow_frame = F(1, 0x10);
	fake->control.sent_frames[7] = FRAME_INTERPRETED | 7;
	assert_true(fake_symbols_look_up(fake, done));
	assert_false(fake_symbols_look_up(fake, waiting));
	for (uint32_t file_id = 2; file_id < 5; file_id++)
		flood(fake, file_id);

	assert_false(is_cached(fake, F(1, 0x30)));
	assert_functions(fake, done, "f1_30");
	assert_int_equal(fake->control.sent_frames[7], 0);
	fake->slow_frame = 0;
	symbolizer_receive(fake->symbolizer, 0);
	assert_functions(fake, waiting, "f1_10 f1_20");
}

UNIT_TEST(only_off_cpu_stacks_lose_the_scheduler_s_frames)
{
	g_autofree char *procfs = g_dir_make_tmp(NULL, NULL);
	g_autofree char *path = g_build_filename(procfs, "kallsyms", NULL);

	assert_true(g_file_set_contents(path,
					"ffffffff81000000 T _stext\n"
					"ffffffff81000100 T __schedule\n"
					"ffffffff81000200 T schedule\n"
					"ffffffff81000300 T do_exit\n"
					"ffffffff81000400 T next_function\n"
					"ffffffff81000500 T _etext\n",
					-1, NULL));

	AUTO(kernel_symbols_free)
	struct kernel_symbols *kernel = kernel_symbols_new(procfs, procfs);
	AUTO(fake_symbols_free) struct fake_symbols *fake = fake_symbols_new(kernel);

	for (unsigned int type = 0; type <= FAKE_OFFCPU; type++) {
		/* The last is a return address just past the end of do_exit. */
		AUTO(trace_unref)
		struct trace *trace = TRACE(UNWIND_COMPLETE, 0xffffffff81000100, 0xffffffff81000210,
					    0xffffffff81000400);

		trace->type = type;
		assert_functions(fake, trace,
				 type == FAKE_OFFCPU ? "do_exit" : "__schedule schedule do_exit");
	}
	g_unlink(path);
	g_rmdir(procfs);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_stack_is_provisional_until_its_symbols_arrive),
		cmocka_unit_test(traces_share_the_frames_that_are_cached),
		cmocka_unit_test(a_failing_file_holds_nobody_up_and_can_recover),
		cmocka_unit_test(a_forgotten_file_s_frames_are_pruned_after_a_while),
		cmocka_unit_test(eviction_spares_the_frames_of_a_waiting_trace),
		cmocka_unit_test(only_off_cpu_stacks_lose_the_scheduler_s_frames),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
