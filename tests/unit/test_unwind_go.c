/* Go's stacks and names, on real processes. GOPHER names a program to use in place of each. */
#include "exporter/runtimes/runtime.h"
#include "exporter/unwind/go.h"
#include "exporter/unwind/pclntab.h"
#include "tests/unit/unit.h"
#include "tests/unit/unwind_support.h"

#define MAX_LINES 16

struct program {
	const char *path;
	struct binary binary;
	Elf *elf;
	struct go_tables *tables;
	uint64_t code_shift; /* from a file offset to an address */
};

static struct program program_open(const char *path)
{
	struct program program = { .path = getenv("GOPHER") ?: path };
	struct reader text;
	struct image image;

	program.binary = binary_load(program.path);
	program.elf = elf_memory(program.binary.bytes, program.binary.size);
	program.tables = go_tables_new(program.elf);
	assert_non_null(program.tables);
	assert_true(image_init(&image, program.elf));
	text = image_section(&image, ".text");
	program.code_shift = text.address - ((const char *)text.next - program.binary.bytes);
	return program;
}

static void program_close(struct program *program)
{
	go_tables_free(program->tables);
	elf_end(program->elf);
	g_free(program->binary.bytes);
}

static void compare_with_the_runtime(struct program program)
{
	g_autofree char *command = g_strconcat(program.path, " frames", NULL), *printed = NULL;
	g_autoptr(GString) named = g_string_new("");
	size_t n_lines = 0, most_lines = 0;
	g_auto(GStrv) frames = NULL;

	assert_true(g_spawn_command_line_sync(command, &printed, NULL, NULL, NULL));
	frames = g_strsplit(printed, "\n", 0);
	for (char **frame = frames; **frame; frame += n_lines) {
		struct frame_line lines[MAX_LINES];

		n_lines = go_tables_symbolize(program.tables, strtoull(*frame, NULL, 10), lines,
					      MAX_LINES);
		assert_in_range(n_lines, 1, g_strv_length(frame) - 1);
		most_lines = MAX(most_lines, n_lines);
		for (size_t i = 0; i < n_lines; i++)
			g_string_append_printf(named, "%llu %s %s %u\n",
					       strtoull(frame[i], NULL, 10), lines[i].function,
					       lines[i].file, lines[i].line);
	}
	assert_string_equal(named->str, printed);
	assert_int_equal(most_lines, 2);
	assert_int_equal(go_tables_symbolize(program.tables, 1, &(struct frame_line){}, 1), 0);
}

UNIT_TEST(names_files_and_lines_are_the_runtimes)
{
	const char *paths[] = { WORKLOAD("gopher-pure"), WORKLOAD("gopher-debian") };

	for (size_t i = 0; i < G_N_ELEMENTS(paths); i++) {
		struct program program = program_open(paths[i]);

		compare_with_the_runtime(program);
		program_close(&program);
	}
}

/* Returns the words of moduledata, from the pointer to the functions' data on. */
static uint64_t *find_function_data(const struct program *program)
{
	struct pclntab table = {};
	struct image image;

	assert_true(image_init(&image, program->elf) && pclntab_init(&table, &image));
	for (uint64_t *word = (uint64_t *)program->binary.bytes;; word++)
		if (word[1] == table.names.address && word[22] == table.text)
			return word + (word[38] == table.function_data.address ? 38 :
				       word[43] == table.function_data.address ? 43 :
										 40);
}

/* Reads the changed program again, and returns what the log would say of it. */
static struct error reread(struct program *program)
{
	struct interpreter interpreter;
	struct error err = {};

	go_tables_free(program->tables);
	program->tables = go_tables_new(program->elf);
	runtimes_find_interpreter(&(struct elf_file){ .elf = program->elf }, &interpreter, &err);
	return err;
}

/* Go 1.27 has three more words before the pointer, and a small number where that was. */
UNIT_TEST(inlined_calls_are_named_wherever_moduledata_points_to_them)
{
	struct program program = program_open(WORKLOAD("gopher-pure"));
	uint64_t *pointer = find_function_data(&program);

	pointer[3] = pointer[0];
	pointer[2] = pointer[-1];
	pointer[1] = pointer[0] = 0x2000;
	assert_string_equal(reread(&program).message, "");
	compare_with_the_runtime(program);
	program_close(&program);
}

UNIT_TEST(an_unknown_layout_is_told_of_and_gives_no_wrong_name)
{
	struct program known = program_open(WORKLOAD("gopher-pure"));
	struct program program = program_open(WORKLOAD("gopher-pure"));
	uint64_t *pointer = find_function_data(&program);
	struct frame_line right[MAX_LINES], lines[MAX_LINES];
	struct image image;

	*pointer += 16; /* by one inlined call, so that all that it leads to looks like one */
	assert_non_null(strstr(reread(&program).message, "inlined Go calls has an unknown layout"));
	assert_true(image_init(&image, program.elf));
	for (uint64_t address = image.entry - 200000; address < image.entry; address += 101) {
		size_t n_right = go_tables_symbolize(known.tables, address, right, MAX_LINES);

		assert_int_equal(go_tables_symbolize(program.tables, address, lines, MAX_LINES),
				 MIN(n_right, 2));
		if (n_right < 2)
			continue;
		assert_string_equal(lines[0].function, "[unknown]");
		assert_int_equal(lines[0].line, right[0].line);
		assert_string_equal(lines[1].function, right[n_right - 1].function);
		assert_int_equal(lines[1].line, 0);
	}

	/* Now the words before it have moved too. */
	memmove(pointer - 29, pointer - 30, 30 * sizeof(*pointer));
	assert_non_null(strstr(reread(&program).message, "Go functions has an unknown layout"));
	assert_null(program.tables);
	program_close(&program);
	program_close(&known);
}

UNIT_TEST(a_c_program_has_no_go_tables)
{
	struct binary binary = binary_load(WORKLOAD("shapes"));
	Elf *elf = elf_memory(binary.bytes, binary.size);

	assert_null(go_tables_new(elf));
	elf_end(elf);
	g_free(binary.bytes);
}

struct sampling {
	struct program program;
	const char *pattern; /* of the stacks that the test is about, leaf first */
	unsigned int n_samples, n_whole, n_matching;
	GHashTable *states; /* by thread: a hash of its registers at its last sample */
};

static char *name_stack(struct sampling *sampling, struct tracee *tracee,
			const struct unwind_walk *walk)
{
	GString *names = g_string_new("");

	for (__u32 i = 0; i < walk->n_frames; i++) {
		struct frame_line lines[MAX_LINES];
		size_t n = 0;

		if (g_str_has_suffix(tracee_frame_path(tracee, walk->frames[i]),
				     sampling->program.path))
			n = go_tables_symbolize(sampling->program.tables,
						(uint32_t)walk->frames[i] +
							sampling->program.code_shift,
						lines, MAX_LINES);
		g_string_append_printf(names, "%s ", n ? lines[n - 1].function : "C");
	}
	return g_string_free(names, false);
}

/* On a busy machine, a thread can be stopped many times without having run in between. */
static bool has_moved(struct sampling *sampling, pid_t thread)
{
	struct unwind_walk walk;

	tracee_read_registers(thread, &walk);

	uint64_t hash = walk.pc;

	for (size_t i = 0; i < UNWIND_REGISTERS; i++)
		hash = hash * 31 + walk.registers[i];
	if (g_hash_table_lookup(sampling->states, GINT_TO_POINTER(thread)) ==
	    GSIZE_TO_POINTER(hash))
		return false;
	g_hash_table_insert(sampling->states, GINT_TO_POINTER(thread), GSIZE_TO_POINTER(hash));
	return true;
}

static bool take_sample(struct tracee *tracee, pid_t thread, void *data)
{
	struct sampling *sampling = data;
	g_autofree char *names = NULL;
	struct unwind_walk walk;

	if (!has_moved(sampling, thread))
		return true;
	tracee_walk(tracee, thread, &walk);
	names = name_stack(sampling, tracee, &walk);

	bool matches = g_pattern_match_simple(sampling->pattern, names);

	/* The runtime's start, some of which cannot be unwound, does not count. */
	if (matches && !sampling->n_matching)
		sampling->n_samples = sampling->n_whole = 0;
	sampling->n_samples++;
	sampling->n_whole += walk.status == UNWIND_COMPLETE;
	sampling->n_matching += matches;
	if (walk.status != UNWIND_COMPLETE && sampling->n_samples - sampling->n_whole < 10)
		print_message("broken: %.200s\n", names);
	return sampling->n_samples < 300 ||
	       (sampling->n_matching < 3 && sampling->n_samples < 5000);
}

static void check(const char *path, const char *mode, const char *pattern)
{
	g_autoptr(GHashTable) states = g_hash_table_new(NULL, NULL);
	struct sampling sampling = { program_open(path), pattern, .states = states };
	g_autofree char *command = g_strjoin(" ", sampling.program.path, mode, NULL);
	struct tracee *tracee = tracee_start(command);

	tracee_sample(tracee, take_sample, &sampling);
	tracee_free(tracee);
	program_close(&sampling.program);
	print_message("%s: %u samples, %u whole, %u matching\n", mode, sampling.n_samples,
		      sampling.n_whole, sampling.n_matching);
	assert_true(sampling.n_matching >= 3);
	assert_true(sampling.n_whole >= sampling.n_samples * 0.98);
}

#define TO_ROOT " main.main runtime.main runtime.goexit "

UNIT_TEST(the_collector_and_the_allocator_reach_roots)
{
	check(WORKLOAD("gopher-pure"), "allocate",
	      "* runtime.systemstack runtime.gcBgMarkWorker *");
}

UNIT_TEST(the_system_stack_leads_back_to_the_goroutine)
{
	check(WORKLOAD("gopher-pure"), "system",
	      "* runtime.systemstack runtime.Stack main.spinOnSystemStack" TO_ROOT);
}

UNIT_TEST(a_growing_stack_leads_back_to_the_goroutine)
{
	check(WORKLOAD("gopher-pure"), "grow",
	      "*runtime.newstack runtime.morestack main.descend main.descend * runtime.goexit ");
}

UNIT_TEST(the_vdso_leads_back_to_the_goroutine)
{
	check(WORKLOAD("gopher-pure"), "vdso", "C *runtime.nanotime1 *main.readTheClock" TO_ROOT);
}

UNIT_TEST(a_signal_handler_leads_back_to_the_goroutine)
{
	check(WORKLOAD("gopher-pure"), "signal", "*runtime.sigtramp * main.handleSignals" TO_ROOT);
}

UNIT_TEST(c_leads_back_to_the_goroutine)
{
	const char *pattern = "C *runtime.asmcgocall runtime.cgocall * main.callC" TO_ROOT;

	check(WORKLOAD("gopher-cgo"), "cgo", pattern);
	check(WORKLOAD("gopher-pie"), "cgo", pattern);
	check(WORKLOAD("gopher-debian"), "cgo", pattern);
}

#define INTO_C "runtime.cgocallback crosscall2 C C "
#define FROM_GO "*runtime.asmcgocall runtime.cgocall *"

UNIT_TEST(a_callback_leads_through_c_to_the_goroutine)
{
	check(WORKLOAD("gopher-cgo"), "callback",
	      "main.spinPlainly * " INTO_C FROM_GO " main.callCThatCallsBack" TO_ROOT);
}

UNIT_TEST(a_thread_of_c_leads_to_its_own_root)
{
	check(WORKLOAD("gopher-cgo"), "thread", "main.spinPlainly * " INTO_C "C C C ");
	check(WORKLOAD("gopher-debian"), "thread", "main.spinPlainly * " INTO_C "C C C ");
}

/* How many callbacks the stack is in, after checking that each has its C and its Go around it. */
static guint count_callbacks(const char *names)
{
	g_auto(GStrv) parts = g_strsplit(names, "crosscall2 C C ", 0);

	if (!g_str_has_suffix(names, " main.nestForEver" TO_ROOT) &&
	    !g_str_equal(names, "main.nestForEver" TO_ROOT))
		fail_msg("not in the goroutine: %s", names);
	for (char **part = parts + 1; *part; part++)
		if (!g_pattern_match_simple(part[1] ? FROM_GO "nestInGo *runtime.cgocallback " :
						      FROM_GO " main.nestForEver" TO_ROOT,
					    *part))
			fail_msg("out of order: %s", names);
	return g_strv_length(parts) - 1;
}

/* Whether Go's scheduler has taken the goroutine off this thread, or taken the thread's P. */
static bool is_descheduled(const char *names)
{
	return g_pattern_match_simple("*runtime.goschedImpl *runtime.morestack ", names) ||
	       g_str_has_suffix(names, "runtime.mcall ") ||
	       strstr(names, "runtime.systemstack runtime.exitsyscall");
}

/* Steps from the outermost Go, through two callbacks and back, and counts the walks that fail. */
static bool follow_callbacks(struct tracee *tracee, pid_t thread, void *data)
{
	struct sampling *sampling = data;
	struct unwind_walk walk;

	for (guint depth = 0, deepest = 0; deepest < 2 || depth; tracee_step(thread, 0)) {
		g_autofree char *names = NULL;

		tracee_walk(tracee, thread, &walk);
		names = name_stack(sampling, tracee, &walk);
		if (!sampling->n_samples && !g_str_has_suffix(names, " main.nestForEver" TO_ROOT))
			return true;
		/* Stepping is slow enough to use up the goroutine's time slice. Begin again. */
		if (is_descheduled(names)) {
			sampling->n_samples = sampling->n_whole = 0;
			return true;
		}
		sampling->n_samples++;
		if (walk.status != UNWIND_COMPLETE)
			continue;

		guint now = count_callbacks(names);

		assert_true(now <= 2 &&
			    (!sampling->n_whole || (now + 1 >= depth && now <= depth + 1)));
		sampling->n_whole++;
		depth = now;
		deepest = MAX(deepest, depth);
	}
	return false;
}

UNIT_TEST(nested_callbacks_are_in_order_at_every_instruction)
{
	const char *paths[] = { WORKLOAD("gopher-cgo"), WORKLOAD("gopher-debian") };

	for (size_t i = 0; i < G_N_ELEMENTS(paths); i++) {
		struct sampling sampling = { .program = program_open(paths[i]) };
		g_autofree char *command = g_strconcat(sampling.program.path, " nested", NULL);
		struct tracee *tracee = tracee_start(command);

		tracee_sample(tracee, follow_callbacks, &sampling);
		tracee_free(tracee);
		program_close(&sampling.program);
		print_message("%u of %u whole\n", sampling.n_whole, sampling.n_samples);
		assert_true(sampling.n_whole >= sampling.n_samples * 0.95);
	}
}

/* Steps a spinning thread through the scheduler's signal, and on into the call that it fakes. */
static bool follow_preemption(struct tracee *tracee, pid_t thread, void *data)
{
	struct sampling *sampling = data;
	struct unwind_walk walk;
	uint64_t interrupted = 0;

	for (int step = 0; sampling->n_matching < 10; step++) {
		g_autofree char *names = NULL;

		tracee_walk(tracee, thread, &walk);
		names = name_stack(sampling, tracee, &walk);
		/* It may be elsewhere, or the scheduler may not have asked for it yet. */
		if (g_str_has_prefix(names, "main.spinPlainly ") != (step == 0))
			return true;
		if (step == 0) {
			interrupted = walk.frames[0];
			g_usleep(30000);
		} else if (g_str_has_prefix(names, "runtime.asyncPreempt ")) {
			assert_string_equal(names, "runtime.asyncPreempt main.spinPlainly" TO_ROOT);
			assert_int_equal(walk.frames[1], interrupted);
			sampling->n_matching++;
		}
		/* pushCall() rewrites the interrupted registers, one at a time. */
		if (!g_str_has_suffix(names, TO_ROOT) && !strstr(names, "pushCall"))
			fail_msg("broken: %s", names);
		tracee_step(thread, step == 0 ? SIGURG : 0);
	}
	return false;
}

UNIT_TEST(preemption_leads_back_to_the_interrupted_instruction)
{
	struct sampling sampling = { .program = program_open(WORKLOAD("gopher-pure")) };
	g_autofree char *command = g_strconcat(sampling.program.path, " plain", NULL);
	struct tracee *tracee = tracee_start(command);

	tracee_sample(tracee, follow_preemption, &sampling);
	tracee_free(tracee);
	program_close(&sampling.program);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(names_files_and_lines_are_the_runtimes),
		cmocka_unit_test(inlined_calls_are_named_wherever_moduledata_points_to_them),
		cmocka_unit_test(an_unknown_layout_is_told_of_and_gives_no_wrong_name),
		cmocka_unit_test(a_c_program_has_no_go_tables),
		cmocka_unit_test(the_collector_and_the_allocator_reach_roots),
		cmocka_unit_test(the_system_stack_leads_back_to_the_goroutine),
		cmocka_unit_test(a_growing_stack_leads_back_to_the_goroutine),
		cmocka_unit_test(the_vdso_leads_back_to_the_goroutine),
		cmocka_unit_test(a_signal_handler_leads_back_to_the_goroutine),
		cmocka_unit_test(c_leads_back_to_the_goroutine),
		cmocka_unit_test(a_callback_leads_through_c_to_the_goroutine),
		cmocka_unit_test(a_thread_of_c_leads_to_its_own_root),
		cmocka_unit_test(nested_callbacks_are_in_order_at_every_instruction),
		cmocka_unit_test(preemption_leads_back_to_the_interrupted_instruction),
	};

	elf_version(EV_CURRENT);
	return cmocka_run_group_tests(tests, NULL, NULL);
}
