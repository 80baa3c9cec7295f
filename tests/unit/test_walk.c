/* The daemon's walk, on a thread whose memory, mappings and unwind tables the test supplies. */
#include "tests/unit/unit.h"

#include "tests/unit/fake_thread.h"

#define PROGRAM 1
#define LIBRARY 2

/* Stopped in the library, which the program has called. */
static struct fake_thread *thread_new(void)
{
	return fake_thread_new((uint64_t[]){ FAKE_CODE(LIBRARY, 0x10), FAKE_CODE(PROGRAM, 0x21),
					     FAKE_CODE(PROGRAM, FAKE_ROOT + 1), 0 });
}

/* Callers' frames point into their call instructions, one byte before the return address. */
#define WHOLE_STACK "2+10 1+20 1+f00"

static void assert_trace(const struct trace *trace, enum unwind_status status, const char *expected)
{
	g_autoptr(GString) text = g_string_new(NULL);

	for (uint32_t i = 0; i < trace->n_frames; i++)
		g_string_append_printf(text, "%s%x+%x", i ? " " : "",
				       (uint32_t)(trace->frames[i] >> 32),
				       (uint32_t)trace->frames[i]);
	assert_string_equal(text->str, expected);
	assert_int_equal(trace->status, status);
}

static bool attempt(struct fake_thread *thread, struct walk *walk, bool may_wait)
{
	return walk_attempt(walk, &thread->ops, may_wait, walk->trace);
}

UNIT_TEST(a_copy_is_unwound_without_touching_the_thread)
{
	g_autofree struct fake_thread *thread = thread_new();
	AUTO(walk_free) struct walk *walk = fake_thread_copy(thread);

	thread->has_run = true;
	walk->thread.kernel_frames[walk->thread.n_kernel_frames++] = 0xffffffff81000000;
	assert_true(attempt(thread, walk, true));
	assert_trace(walk->trace, UNWIND_COMPLETE, "ffffffff+81000000 " WHOLE_STACK);
	assert_int_equal(thread->n_reads, 0);
}

UNIT_TEST(a_walk_waits_for_a_table_and_requests_it_once)
{
	g_autofree struct fake_thread *thread = thread_new();
	AUTO(walk_free) struct walk *walk = fake_thread_copy(thread);

	thread->files[PROGRAM].state = FAKE_LOADING;
	assert_false(attempt(thread, walk, true));
	assert_false(attempt(thread, walk, true));
	assert_int_equal(thread->files[PROGRAM].n_requests, 1);
	assert_int_equal(walk->trace->status, UNWIND_GOING);

	thread->files[PROGRAM].state = FAKE_READY;
	assert_true(attempt(thread, walk, true));
	assert_trace(walk->trace, UNWIND_COMPLETE, WHOLE_STACK);
}

UNIT_TEST(a_walk_is_broken_if_it_cannot_wait_or_the_table_never_comes)
{
	for (int may_wait = 0; may_wait < 2; may_wait++) {
		g_autofree struct fake_thread *thread = thread_new();
		AUTO(walk_free) struct walk *walk = fake_thread_copy(thread);

		thread->files[PROGRAM].state = may_wait ? FAKE_MISSING : FAKE_LOADING;
		assert_true(attempt(thread, walk, may_wait));
		assert_trace(walk->trace, UNWIND_BROKEN, "2+10");
	}
}

UNIT_TEST(only_the_files_on_the_live_stack_are_requested_ahead)
{
	g_autofree struct fake_thread *thread = thread_new();

	/* A call that has returned left this below the stack pointer. */
	thread->memory[FAKE_SP_WORD - 1] = FAKE_CODE(3, 0x10);

	AUTO(walk_free) struct walk *walk = fake_thread_copy(thread);

	walk_request_files(walk, &thread->ops);
	assert_true(thread->files[PROGRAM].n_requests > 0);
	assert_true(thread->files[LIBRARY].n_requests > 0);
	assert_int_equal(thread->files[3].n_requests, 0);
}

UNIT_TEST(a_blocked_thread_is_read_in_place_and_offered_as_a_user)
{
	g_autofree struct fake_thread *thread = thread_new();
	AUTO(walk_free) struct walk *walk = fake_thread_in_place(thread);

	thread->files[LIBRARY].wants_user = true;
	assert_true(attempt(thread, walk, true));
	assert_trace(walk->trace, UNWIND_COMPLETE, WHOLE_STACK);
	assert_int_equal(thread->n_reads, 1);
	assert_int_equal(walk->pages->len, 0);
	assert_true(thread->files[LIBRARY].n_requests > 0);
	assert_int_equal(thread->files[PROGRAM].n_requests, 0);
}

UNIT_TEST(a_thread_that_has_run_keeps_only_its_leaf)
{
	g_autofree struct fake_thread *thread = thread_new();
	AUTO(walk_free) struct walk *walk = fake_thread_in_place(thread);

	thread->has_run = true;
	assert_true(attempt(thread, walk, true));
	assert_trace(walk->trace, UNWIND_BROKEN, "2+10");
}

UNIT_TEST(a_kernel_thread_has_only_kernel_frames)
{
	g_autofree struct fake_thread *thread = thread_new();
	AUTO(walk_free) struct walk *walk = fake_thread_in_place(thread);

	walk->thread.pc = PC_NO_STACK;
	walk->thread.kernel_frames[walk->thread.n_kernel_frames++] = 0xffffffff81000000;
	assert_true(attempt(thread, walk, true));
	assert_trace(walk->trace, UNWIND_COMPLETE, "ffffffff+81000000");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_copy_is_unwound_without_touching_the_thread),
		cmocka_unit_test(a_walk_waits_for_a_table_and_requests_it_once),
		cmocka_unit_test(a_walk_is_broken_if_it_cannot_wait_or_the_table_never_comes),
		cmocka_unit_test(only_the_files_on_the_live_stack_are_requested_ahead),
		cmocka_unit_test(a_blocked_thread_is_read_in_place_and_offered_as_a_user),
		cmocka_unit_test(a_thread_that_has_run_keeps_only_its_leaf),
		cmocka_unit_test(a_kernel_thread_has_only_kernel_frames),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
