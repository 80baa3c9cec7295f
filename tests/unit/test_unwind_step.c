/* Tests the unwinder on real processes. */
#include <elfutils/libdwfl.h>
#include <signal.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <unistd.h>

#include "bpf/unwind/unwind_entry.h"
#include "exporter/worker/sandbox.h"
#include "tests/unit/unit.h"
#include "tests/unit/unwind_support.h"

/* Whether the callers of the shallower stack are the outermost ones of the deeper. */
static bool share_callers(const struct unwind_walk *a, const struct unwind_walk *b)
{
	for (__u32 i = 1; i < MIN(a->n_frames, b->n_frames); i++)
		if (a->frames[a->n_frames - i] != b->frames[b->n_frames - i])
			return false;
	return true;
}

/*
 * One instruction adds or removes at most one caller, and a signal's delivery two. Checking that
 * verifies the stacks without a second unwinder, so it also works where no other can unwind.
 */
static bool follows(const struct unwind_walk *before, const struct unwind_walk *now, bool signalled)
{
	int growth = (int)now->n_frames - (int)before->n_frames;

	return now->status == UNWIND_COMPLETE &&
	       (!before->n_frames || (abs(growth) <= 1 + signalled && share_callers(before, now)));
}

struct tour {
	struct tracee *tracee;
	struct unwind_walk latest[2]; /* of the main thread, and of the other */
	bool signalled;
	unsigned int n_steps[2], n_wrong;
};

static void check_instruction(struct tour *tour, pid_t thread)
{
	bool is_other = thread != tour->tracee->pid;
	struct unwind_walk walk;

	tracee_walk(tour->tracee, thread, &walk);
	tour->n_steps[is_other]++;
	if (!follows(&tour->latest[is_other], &walk, tour->signalled)) {
		tracee_print_walk(tour->tracee, &walk);
		assert_true(++tour->n_wrong < 30);
	}
	if (walk.status == UNWIND_COMPLETE)
		tour->latest[is_other] = walk;
}

/*
 * Checks the stack at every instruction, from the dynamic linker's first to the exit. The linker's
 * start is nine tenths of a tour, and shows a sanitizer no more than the rest does.
 */
static void take_tour(const char *command, unsigned int n_excused)
{
#ifdef UNWIND_ARM64
	print_message("an exclusive store never succeeds one instruction at a time\n");
	skip();
#endif
	struct tour tour = { .tracee = tracee_start(command) };
	pid_t pid = tour.tracee->pid, thread = pid;
	int status = W_STOPCODE(SIGTRAP);

	if (SANITIZED)
		tracee_run_to_entry(tour.tracee);
	for (; WIFSTOPPED(status) || thread != pid; thread = waitpid(-pid, &status, __WALL)) {
		bool is_raised = WSTOPSIG(status) == SIGUSR1;

		if (!WIFSTOPPED(status))
			continue;
		assert_int_not_equal(WSTOPSIG(status), SIGSEGV);
		check_instruction(&tour, thread);
		tour.signalled = is_raised;
		ptrace(PTRACE_SINGLESTEP, thread, 0, is_raised ? SIGUSR1 : 0);
	}
	tracee_free(tour.tracee);
	assert_int_equal(status, 0);
	assert_true(tour.n_steps[0] > 1000 && tour.n_steps[1] > 50);
	assert_in_range(tour.n_wrong, 0, n_excused);
}

UNIT_TEST(every_instruction_with_gnu_ld)
{
	take_tour(WORKLOAD("shapes tour"), 0);
}

UNIT_TEST(every_instruction_with_lld)
{
	take_tour(WORKLOAD("shapes-lld tour"), 0);
}

UNIT_TEST(every_instruction_with_mold)
{
	take_tour(WORKLOAD("shapes-mold tour"), 0);
}

UNIT_TEST(every_instruction_with_branch_protection)
{
	take_tour(WORKLOAD("shapes-hardened tour"), 0);
}

UNIT_TEST(every_instruction_of_a_static_program)
{
	take_tour(WORKLOAD("shapes-static tour"), 0);
}

UNIT_TEST(every_instruction_with_musl)
{
	/* Its dynamic linker drops its own frames and then jumps to the program. */
	take_tour(WORKLOAD("shapes-musl tour"), 2);
}

struct comparison {
	Dwfl *dwfl;
	const char *function; /* samples count once this is on the stack */
	int n_left;
	GArray *expected;
	bool has_function;
	pid_t thread; /* that had it first */
	struct unwind_walk walk;
};

static int find_no_debug_file(Dwfl_Module *module, void **data, const char *name, Dwarf_Addr base,
			      const char *file, const char *link, GElf_Word crc, char **ret_path)
{
	(void)module, (void)data, (void)name, (void)base, (void)file, (void)link, (void)crc;
	*ret_path = NULL;
	return -1;
}

static Dwfl *attach(pid_t pid)
{
	static const Dwfl_Callbacks callbacks = { .find_elf = dwfl_linux_proc_find_elf,
						  .find_debuginfo = find_no_debug_file };
	Dwfl *dwfl = dwfl_begin(&callbacks);

	assert_int_equal(dwfl_linux_proc_report(dwfl, pid), 0);
	assert_int_equal(dwfl_report_end(dwfl, NULL, NULL), 0);
	assert_int_equal(dwfl_linux_proc_attach(dwfl, pid, true), 0);
	return dwfl;
}

static int note_frame(Dwfl_Frame *frame, void *data)
{
	struct comparison *comparison = data;
	Dwarf_Addr address;
	bool interrupted;
	Dwfl_Module *module;

	if (!dwfl_frame_pc(frame, &address, &interrupted))
		return DWARF_CB_ABORT;
	module = dwfl_addrmodule(comparison->dwfl, address);
	comparison->has_function |=
		module && !g_strcmp0(dwfl_module_addrname(module, address), comparison->function);
	g_array_append_val(comparison->expected, address);
	return comparison->expected->len > UNWIND_MAX_FRAMES ? DWARF_CB_ABORT : DWARF_CB_OK;
}

static bool compare_with_libdwfl(struct tracee *tracee, pid_t thread, void *data)
{
	struct comparison *comparison = data;
	struct unwind_walk *walk = &comparison->walk;
	GArray *expected = comparison->expected;

	g_array_set_size(expected, 0);
	if (!comparison->has_function) {
		dwfl_end(comparison->dwfl);
		comparison->dwfl = attach(tracee->pid);
	}
	dwfl_getthread_frames(comparison->dwfl, thread, note_frame, comparison);
	if (comparison->has_function && !comparison->thread)
		comparison->thread = thread;
	/* The thread that started it can still be in clone(), which libdwfl cannot unwind. */
	if (thread != comparison->thread)
		return true;

	tracee_walk(tracee, thread, walk);
	assert_int_equal(walk->status,
			 expected->len > UNWIND_MAX_FRAMES ? UNWIND_TRUNCATED : UNWIND_COMPLETE);
	assert_int_equal(walk->n_frames, MIN(expected->len, UNWIND_MAX_FRAMES));
	for (__u32 i = 0; i < walk->n_frames; i++)
		assert_in_range(g_array_index(expected, Dwarf_Addr, i) -
					tracee_frame_address(tracee, walk->frames[i]),
				0, i > 0);
	return --comparison->n_left;
}

/* Compares some stacks of a spinning program with libdwfl's, and returns the last. */
static struct unwind_walk compare(const char *command, const char *function)
{
	struct comparison comparison = { .function = function, .n_left = 20 };
	struct tracee *tracee = tracee_start(command);

	comparison.expected = g_array_new(false, false, sizeof(Dwarf_Addr));
	tracee_sample(tracee, compare_with_libdwfl, &comparison);
	dwfl_end(comparison.dwfl);
	g_array_unref(comparison.expected);
	tracee_free(tracee);
	return comparison.walk;
}

UNIT_TEST(frames_are_those_of_libdwfl)
{
	compare(WORKLOAD("shapes bigframe"), "spin_in_big_frame");
	compare(WORKLOAD("shapes alloca"), "spin_in_leaf");
	compare(WORKLOAD("shapes realigned"), "spin_in_leaf");
	compare(WORKLOAD("shapes syscall"), "spin_in_syscall");
	compare(WORKLOAD("shapes thread"), "spin_in_thread");
#ifndef UNWIND_ARM64 /* where libdwfl cannot unwind the vDSO, which also holds the trampoline */
	compare(WORKLOAD("shapes signal"), "spin_in_handler");
	compare(WORKLOAD("shapes altstack"), "spin_in_handler");
	compare(WORKLOAD("shapes vdso"), "__vdso_clock_gettime");
#endif
}

static struct unwind_walk recurse(unsigned int levels)
{
	g_autofree char *command = g_strdup_printf(WORKLOAD("shapes recurse %u"), levels);

	return compare(command, "recurse");
}

UNIT_TEST(the_deepest_whole_stack_has_512_frames)
{
	unsigned int levels = UNWIND_MAX_FRAMES - (recurse(1).n_frames - 1);
	struct unwind_walk whole = recurse(levels), cut = recurse(levels + 1);

	assert_int_equal(whole.status, UNWIND_COMPLETE);
	assert_int_equal(whole.n_frames, 512);
	assert_int_equal(cut.status, UNWIND_TRUNCATED);
	assert_int_equal(cut.n_frames, 512);
}

static bool until_generated_leaf(struct tracee *tracee, pid_t thread, void *data)
{
	struct unwind_walk *walk = data;

	tracee_walk(tracee, thread, walk);
	return !(walk->frames[0] & FRAME_ANONYMOUS);
}

/* Leaves the tracee stopped in the loop of its generated code. */
static struct tracee *stop_in_generated_code(struct unwind_walk *ret)
{
	struct tracee *tracee = tracee_start(WORKLOAD("shapes jit"));

	tracee_sample(tracee, until_generated_leaf, ret);
	for (int i = 0; i < 20 || !(ret->frames[0] & FRAME_ANONYMOUS); i++) {
		tracee_step(tracee->pid, 0);
		tracee_walk(tracee, tracee->pid, ret);
	}
	return tracee;
}

UNIT_TEST(generated_code_goes_by_frame_pointers)
{
	__u32 n_outside_recursion = recurse(1).n_frames - 1;
	struct unwind_walk walk;

	tracee_free(stop_in_generated_code(&walk));
	assert_int_equal(walk.status, UNWIND_COMPLETE);
	assert_int_equal(walk.n_frames, 1 + n_outside_recursion);
}

UNIT_TEST(a_damaged_stack_is_broken)
{
	struct unwind_walk walk;
	struct tracee *tracee = stop_in_generated_code(&walk);
	__u64 fp, here = walk.frames[0] & ~FRAME_ANONYMOUS;

	tracee_read_registers(tracee->pid, &walk);
	fp = walk.registers[UNWIND_FP];
	const __u64 records[][2] = {
		{ 0, 0 },	     /* as if it were the end */
		{ 0, here },	     /* the chain ends in code that is no root */
		{ fp, here },	     /* a loop */
		{ fp - 64, here },   /* down the stack */
		{ 1UL << 46, here }, /* unmapped */
		{ fp + 64, fp },     /* a return address that is no code */
	};

	for (size_t i = 0; i < G_N_ELEMENTS(records); i++) {
		assert_int_equal(pwrite(tracee->memory_fd, records[i], 16, fp), 16);
		tracee_walk(tracee, tracee->pid, &walk);
		assert_int_equal(walk.status, UNWIND_BROKEN);
		assert_in_range(walk.n_frames, 1, 2);
	}
	tracee_free(tracee);
}

UNIT_TEST(registers_that_are_still_being_saved_are_not_believed)
{
	const __u64 top = 0xffffc90000404000, size = 168, regs = top - size;

	assert_true(entry_is_unfinished(0x7ffd12345678, regs, size));	  /* after `syscall` */
	assert_true(entry_is_unfinished(0xfffffe0000002fd8, regs, size)); /* after an interrupt */
	for (__u64 sp = top; sp > regs; sp -= 8)
		assert_true(entry_is_unfinished(sp, regs, size));
	assert_false(entry_is_unfinished(regs, regs, size));
	assert_false(entry_is_unfinished(regs - 4096, regs, size));
	assert_false(entry_is_unfinished(0xffffc90000003f00, regs, size)); /* interrupts' stacks */
	assert_false(entry_is_unfinished(0xffffc90000803f00, regs, size));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(every_instruction_with_gnu_ld),
		cmocka_unit_test(every_instruction_with_lld),
		cmocka_unit_test(every_instruction_with_mold),
		cmocka_unit_test(every_instruction_with_branch_protection),
		cmocka_unit_test(every_instruction_of_a_static_program),
		cmocka_unit_test(every_instruction_with_musl),
		cmocka_unit_test(frames_are_those_of_libdwfl),
		cmocka_unit_test(the_deepest_whole_stack_has_512_frames),
		cmocka_unit_test(generated_code_goes_by_frame_pointers),
		cmocka_unit_test(a_damaged_stack_is_broken),
		cmocka_unit_test(registers_that_are_still_being_saved_are_not_believed),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
