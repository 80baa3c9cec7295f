/*
 * Toy is a language that exists only in this file, with an interpreter and a JIT compiler. That its
 * frames come out of the real walk and symbolizer shows that `struct runtime` is all they need.
 */
#include "exporter/base/clock.h"
#include "exporter/runtimes/eval_loop.h"
#include "exporter/runtimes/procfs.h"
#include "exporter/runtimes/runtime.h"
#include "tests/unit/fake_symbols.h"
#include "tests/unit/fake_thread.h"

/* A frame, as Toy keeps it in the process's memory. */
struct toy_frame {
	uint64_t caller;
	uint64_t is_entry; /* C called it */
	char function[8];
};

struct toy_state {
	uint64_t frame;
	struct toy_record {
		struct record_interpreted head;
		char function[8];
	} record;
};

/* The test's own program has these two symbols, so it counts as a build of Toy. */
uint64_t toy_current_frame;
uint64_t toy_eval(void);
uint64_t toy_eval(void)
{
	return toy_current_frame;
}

static int toy_find_interpreter(const struct elf_file *file, struct interpreter *ret,
				struct error *err G_GNUC_UNUSED)
{
	GElf_Sym eval, current;

	if (!defined_symbol(file, "toy_eval", &eval) ||
	    !defined_symbol(file, "toy_current_frame", &current))
		return 0;
	ret->data[0] = current.st_value - eval.st_value;
	return eval_loop_locate(file, &eval, ret);
}

static void toy_begin(void *scratch, struct runtime_walk *walk, void *env)
{
	struct toy_state *toy = scratch;

	if (!runtime_read(env, walk->eval_address + walk->interpreter.data[0], &toy->frame, 8))
		toy->frame = 0;
}

static __u32 toy_step(void *scratch, struct runtime_walk *walk, void *env)
{
	struct toy_state *toy = scratch;
	struct stack_id hash = walk->seed;
	struct toy_frame frame;
	__u64 word;

	if (!toy->frame)
		return UNWIND_COMPLETE;
	if (!runtime_read(env, toy->frame, &frame, sizeof(frame)))
		return UNWIND_BROKEN;
	toy->frame = frame.caller;
	memcpy(toy->record.function, frame.function, sizeof(frame.function));
	memcpy(&word, frame.function, sizeof(word));
	stack_id_add(&hash, word);
	if (runtime_add_frame(walk, hash, &toy->record.head, sizeof(toy->record),
			      sizeof(toy->record), env))
		return UNWIND_TRUNCATED;
	return frame.is_entry ? runtime_end_group(walk) : UNWIND_GOING;
}

static struct frame *frame_of_kind(const char *kind, const char *function)
{
	return frame_new(kind, "", "", 0, &(struct frame_line){ .function = function }, 1);
}

static struct frame *toy_symbolize_frame(const struct record_interpreted *head)
{
	g_autofree char *function = g_strndup(((const struct toy_record *)head)->function, 8);

	return frame_of_kind("toy", function);
}

#define TOY_CODE 0x5000
#define OTHER_CODE 0x6000

static int n_toy_processes, toy_fd = -1;

/* Toy compiles its one function anew before each lookup, and the name says how often. */
static void toy_symbolize_jit_code(struct runtime_process *process,
				   struct worker *worker G_GNUC_UNUSED, GHashTable *frames)
{
	if (!process->state) {
		process->state = g_new0(int, 1);
		toy_fd = process->fds[0] =
			openat(process->process_fd, "stat", O_RDONLY | O_CLOEXEC);
		n_toy_processes++;
	}

	g_autofree char *function = g_strdup_printf("compiled_%d", ++*(int *)process->state);

	if (g_hash_table_contains(frames, GSIZE_TO_POINTER(TOY_CODE)))
		g_hash_table_insert(frames, GSIZE_TO_POINTER(TOY_CODE),
				    frame_of_kind("toy", function));
}

static void toy_free_process_state(void *process_state)
{
	n_toy_processes--;
	g_free(process_state);
}

static const struct runtime toy_runtime = {
	.name = "Toy",
	.frame_kind = "toy",
	.find_interpreter = toy_find_interpreter,
	.state_bytes = sizeof(struct toy_state),
	.begin = toy_begin,
	.step = toy_step,
	.symbolize_frame = toy_symbolize_frame,
	.symbolize_jit_code = toy_symbolize_jit_code,
	.free_process_state = toy_free_process_state,
};

/* Like a perf map, this comes last, and would also name code that Toy knows better. */
static void last_symbolize_jit_code(struct runtime_process *process G_GNUC_UNUSED,
				    struct worker *worker G_GNUC_UNUSED, GHashTable *frames)
{
	for (gsize address = TOY_CODE; address <= OTHER_CODE; address += OTHER_CODE - TOY_CODE)
		if (g_hash_table_contains(frames, GSIZE_TO_POINTER(address)))
			g_hash_table_insert(frames, GSIZE_TO_POINTER(address),
					    frame_of_kind(FRAME_KIND_JIT, "other"));
}

static const struct runtime last_runtime = { .symbolize_jit_code = last_symbolize_jit_code };

/* This takes the place of exporter/runtimes/table.c. */
const struct runtime *const runtimes[] = { &toy_runtime, &last_runtime, NULL };
#define TOY_ID 1

static int find_in(const char *path, struct interpreter *ret)
{
	AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
	AUTO(elf_file_free) struct elf_file *file = NULL;
	struct error err;

	assert_int_equal(elf_file_map(fd, &file, &err), 0);
	return runtimes_find_interpreter(file, ret, &err);
}

UNIT_TEST(its_file_is_recognised)
{
	struct interpreter found;

	assert_int_equal(find_in("/bin/sh", &found), 0);
	assert_int_equal(found.runtime_id, 0);
	assert_int_equal(find_in("/proc/self/exe", &found), 1);
	assert_int_equal(found.runtime_id, TOY_ID);
	assert_true(found.eval_loop[0].size_bytes > 0);
	assert_int_equal((uintptr_t)toy_eval + found.data[0], (uintptr_t)&toy_current_frame);
}

#define EVAL 0x100

/* C's main calls Toy's `start`, which calls C's f2_20, which calls `outer`, which calls `inner`. */
static struct fake_thread *toy_thread_new(void)
{
	const struct toy_frame frames[] = {
		{ FAKE_MEMORY + 8 + sizeof(struct toy_frame), false, "inner" },
		{ FAKE_MEMORY + 8 + 2 * sizeof(struct toy_frame), true, "outer" },
		{ 0, true, "start" },
	};
	struct fake_thread *thread = fake_thread_new(
		(uint64_t[]){ FAKE_CODE(2, 0x10), FAKE_CODE(1, EVAL + 9), FAKE_CODE(2, 0x21),
			      FAKE_CODE(1, EVAL + 9), FAKE_CODE(1, FAKE_ROOT + 1), 0 });

	thread->memory[0] = FAKE_MEMORY + 8; /* toy_current_frame */
	memcpy(&thread->memory[1], frames, sizeof(frames));
	thread->files[1].interpreter = (struct interpreter){
		.runtime_id = TOY_ID,
		.file_id = 1,
		.eval_loop = { { EVAL, 0x40 } },
		.data = { FAKE_MEMORY - FAKE_CODE(1, EVAL) },
	};
	return thread;
}

static struct trace *walk_in_place(struct fake_thread *thread, struct fake_symbols *fake)
{
	AUTO(walk_free) struct walk *walk = fake_thread_in_place(thread);

	thread->symbolizer = fake->symbolizer;
	assert_true(walk_attempt(walk, &thread->ops, true, walk->trace));
	assert_true(fake_symbols_look_up(fake, walk->trace));
	return trace_ref(walk->trace);
}

UNIT_TEST(its_frames_go_among_the_native_ones_with_their_own_kind)
{
	AUTO(fake_symbols_free) struct fake_symbols *fake = fake_symbols_new(NULL);
	g_autofree struct fake_thread *thread = toy_thread_new();
	AUTO(trace_unref) struct trace *trace = walk_in_place(thread, fake);

	assert_functions(fake, trace, "f2_10 inner outer f1_108 f2_20 start f1_108 f1_f00");
	assert_string_equal(trace->stack->frames[0]->kind, FRAME_KIND_NATIVE);
	assert_string_equal(trace->stack->frames[1]->kind, "toy");
}

UNIT_TEST(a_cycle_in_its_frames_truncates_the_stack)
{
	AUTO(fake_symbols_free) struct fake_symbols *fake = fake_symbols_new(NULL);
	g_autofree struct fake_thread *thread = toy_thread_new();

	thread->memory[1] = thread->memory[0]; /* `inner` is its own caller */

	AUTO(trace_unref) struct trace *trace = walk_in_place(thread, fake);

	assert_int_equal(trace->status, UNWIND_TRUNCATED);
	assert_int_equal(trace->n_frames, UNWIND_MAX_FRAMES);
}

UNIT_TEST(an_id_of_no_interpreter_leaves_the_native_frames)
{
	for (uint32_t id = TOY_ID + 1; id <= TOY_ID + 3; id++) {
		AUTO(fake_symbols_free) struct fake_symbols *fake = fake_symbols_new(NULL);
		g_autofree struct fake_thread *thread = toy_thread_new();

		thread->files[1].interpreter.runtime_id = id;

		AUTO(trace_unref) struct trace *trace = walk_in_place(thread, fake);

		assert_functions(fake, trace, "f2_10 f1_108 f2_20 f1_108 f1_f00");
	}
}

/* A new trace of this very process, in JIT code. */
static struct trace *jit_trace_new(struct fake_symbols *fake)
{
	AUTO_CLOSE int process_fd = procfs_open_pid(fake->procfs_fd, getpid());
	struct process_ref process = { .pid = getpid(),
				       .start_ns = procfs_start_ns(process_fd),
				       .start_stack = procfs_start_stack(process_fd) };
	uint64_t frames[] = { FRAME_ANONYMOUS | TOY_CODE, FRAME_ANONYMOUS | OTHER_CODE,
			      FRAME_ANONYMOUS | 0x7000 };
	struct trace *trace = trace_new(0);

	trace_fill(trace, frames, G_N_ELEMENTS(frames), UNWIND_COMPLETE, &process);
	assert_false(symbolizer_prepare(fake->symbolizer, trace));
	return trace;
}

UNIT_TEST(its_jit_code_is_looked_up_for_each_epoch_and_never_cached)
{
	AUTO(fake_symbols_free) struct fake_symbols *fake = fake_symbols_new(NULL);
	const struct jit_slot *slot = &fake->control.jit[getpid() % JIT_SLOTS];
	AUTO(trace_unref) struct trace *first = jit_trace_new(fake);

	symbolizer_send(fake->symbolizer, true, NS_PER_SECOND);
	assert_int_equal(slot->epoch, 1);
	fake_symbols_await_job(fake);
	assert_functions(fake, first, "compiled_1 other [anon]+0x7000");

	AUTO(trace_unref) struct trace *second = jit_trace_new(fake);

	/* The lookups for one process are half a second apart. */
	symbolizer_send(fake->symbolizer, true, 1499 * NS_PER_MS);
	assert_int_equal(slot->epoch, 1);
	symbolizer_send(fake->symbolizer, true, 1500 * NS_PER_MS);
	assert_int_equal(slot->epoch, 2);
	fake_symbols_await_job(fake);
	assert_functions(fake, second, "compiled_2 other [anon]+0x7000");
}

UNIT_TEST(an_idle_process_loses_its_files_and_then_its_state)
{
	AUTO(fake_symbols_free) struct fake_symbols *fake = fake_symbols_new(NULL);
	AUTO(trace_unref) struct trace *trace = jit_trace_new(fake);

	symbolizer_send(fake->symbolizer, true, NS_PER_SECOND);
	fake_symbols_await_job(fake);
	symbolizer_tick(fake->symbolizer, 61 * NS_PER_SECOND);
	assert_non_null(trace->stack);
	fake_symbols_await_job(fake);
	assert_true(fcntl(toy_fd, F_GETFD) >= 0);

	symbolizer_tick(fake->symbolizer, 62 * NS_PER_SECOND);
	fake_symbols_await_job(fake);
	assert_true(fcntl(toy_fd, F_GETFD) < 0);
	assert_int_equal(n_toy_processes, 1);
	symbolizer_tick(fake->symbolizer, 63 * NS_PER_SECOND);
	assert_int_equal(n_toy_processes, 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(its_file_is_recognised),
		cmocka_unit_test(its_frames_go_among_the_native_ones_with_their_own_kind),
		cmocka_unit_test(a_cycle_in_its_frames_truncates_the_stack),
		cmocka_unit_test(an_id_of_no_interpreter_leaves_the_native_frames),
		cmocka_unit_test(its_jit_code_is_looked_up_for_each_epoch_and_never_cached),
		cmocka_unit_test(an_idle_process_loses_its_files_and_then_its_state),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
