/* The ids of JIT stacks never return, so they must not fill the cache of stacks. */
#include "exporter/stacks/trace_cache.h"
#include "tests/unit/unit.h"

#define DEPTH 100
#define STACKS_PER_SECOND 2000
#define WINDOW_SECONDS 10

/* These stand in for the probes, and for files, which no frame here is in. */
struct control *probes_control(struct probes *probes G_GNUC_UNUSED)
{
	static struct control control;

	return &control;
}

struct file *file_cache_by_id(const struct file_cache *files G_GNUC_UNUSED,
			      uint32_t id G_GNUC_UNUSED)
{
	return NULL;
}

static struct stack_id add(struct trace_cache *traces, uint64_t number, bool jit, int64_t now_ns)
{
	struct record_stack record = { .id = { { number, number } }, .n_frames = DEPTH };

	for (int i = 0; i < DEPTH; i++)
		record.frames[i] = (jit ? FRAME_ANONYMOUS : FRAME_KERNEL) | 0x1000;
	stack_id_mark(&record.id, jit);
	assert_non_null(trace_cache_add(traces, &record, now_ns));
	return record.id;
}

/* In all they have several times the frames that the cache holds. */
UNIT_TEST(a_minute_of_jit_stacks_neither_fills_the_cache_nor_displaces_others)
{
	struct trace_cache *traces = trace_cache_new(NULL, NULL);
	struct stack_id native = add(traces, 1, false, 0), latest;
	uint64_t number = 2;

	for (int second = 1; second <= 60; second++) {
		int64_t now_ns = second * NS_PER_SECOND;

		for (int i = 0; i < STACKS_PER_SECOND; i++)
			latest = add(traces, number++, true, now_ns);
		if (second % WINDOW_SECONDS == 0)
			trace_cache_sweep(traces, now_ns, now_ns);
		assert_non_null(trace_cache_use(traces, &latest, now_ns));
	}
	assert_non_null(trace_cache_use(traces, &native, 60 * NS_PER_SECOND));
	trace_cache_free(traces);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(
			a_minute_of_jit_stacks_neither_fills_the_cache_nor_displaces_others),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
