#include "tests/unit/unit.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <glib/gstdio.h>

#include "exporter/symbolize/kernel_symbols.h"

#define KERNEL_SYMBOLS                                   \
	"0000000000001000 A per_cpu_variable\n"          \
	"ffffffff81000000 T startup\n"                   \
	"ffffffff81000000 T _stext\n"                    \
	"ffffffff81000100 t finish_task_switch.cold\n"   \
	"ffffffff81000200 t finish_task_switch.isra.0\n" \
	"ffffffff810002f0 T __pfx_schedule\n"            \
	"ffffffff81000300 T schedule\n"                  \
	"ffffffff81000300 T schedule_alias\n"            \
	"ffffffff81000400 t read_all.part.0\n"           \
	"ffffffff81000500 W read_all\n"                  \
	"ffffffff81000600 T _etext\n"                    \
	"ffffffff82000000 D jiffies\n"

/* These addresses are in the area of modules on no real kernel, so no BPF program is there. */
#define MODULE_SYMBOLS(module)                                \
	"ffffffff90000100 t " module "_write\t[" module "]\n" \
	"ffffffff90002000 d " module "_table\t[" module "]\n" \
	"ffffffff90000000 t " module "_read\t[" module "]\n"
#define MODULE_LINE(module) module " 16384 1 - Live 0xffffffff90000000 (E)\n"

static int make_procfs(void **state)
{
	*state = g_dir_make_tmp(NULL, NULL);
	return *state ? 0 : -1;
}

static int remove_procfs(void **state)
{
	g_autofree char *procfs = *state, *symbols = g_build_filename(procfs, "kallsyms", NULL),
			*modules = g_build_filename(procfs, "modules", NULL);

	g_unlink(symbols);
	g_unlink(modules);
	return g_rmdir(procfs);
}

static void put(const char *procfs, const char *name, const char *text)
{
	g_autofree char *path = g_build_filename(procfs, name, NULL);

	assert_true(g_file_set_contents(path, text, -1, NULL));
}

static bool is_named(struct kernel_symbols *names, uint64_t address, const char *function)
{
	AUTO(frame_unref) struct frame *frame = kernel_symbols_frame(names, address);

	assert_string_equal(frame->mapping, KERNEL_MAPPING);
	return g_str_equal(frame->lines[0].function, function);
}

static bool comes_to_be_named(struct kernel_symbols *names, uint64_t address, const char *function)
{
	for (int i = 0; i < 1000 && !is_named(names, address, function); i++)
		g_usleep(10000);
	return is_named(names, address, function);
}

UNIT_TEST(a_function_covers_only_its_own_code)
{
	put(*state, "kallsyms", KERNEL_SYMBOLS);

	AUTO(kernel_symbols_free) struct kernel_symbols *names = kernel_symbols_new(*state, *state);

	assert_true(is_named(names, 0xffffffff81000000, "startup"));
	assert_true(is_named(names, 0xffffffff81000100, "finish_task_switch"));
	assert_true(is_named(names, 0xffffffff810002ef, "finish_task_switch"));
	assert_true(is_named(names, 0xffffffff810002f0, FRAME_UNNAMED_KERNEL));
	assert_true(is_named(names, 0xffffffff81000310, "schedule"));
	assert_true(is_named(names, 0xffffffff81000600, FRAME_UNNAMED_KERNEL));
	assert_true(is_named(names, 0xffffffff82000000, FRAME_UNNAMED_KERNEL));
	assert_true(is_named(names, 0x1000, FRAME_UNNAMED_KERNEL));
}

UNIT_TEST(a_function_is_found_under_its_suffix)
{
	put(*state, "kallsyms", KERNEL_SYMBOLS);

	AUTO(kernel_symbols_free) struct kernel_symbols *names = kernel_symbols_new(*state, *state);
	g_autofree char *suffixed = kernel_symbols_find_name(names, "finish_task_switch");
	g_autofree char *exact = kernel_symbols_find_name(names, "read_all");
	uint64_t start, end;

	assert_string_equal(suffixed, "finish_task_switch.isra.0");
	assert_string_equal(exact, "read_all");
	assert_true(kernel_symbols_find_range(names, "finish_task_switch", &start, &end));
	assert_int_equal(start, 0xffffffff81000200);
	assert_int_equal(end, 0xffffffff810002f0);
	assert_true(kernel_symbols_find_range(names, "schedule_alias", &start, &end));
	assert_int_equal(end, 0xffffffff81000400);
	assert_false(kernel_symbols_find_range(names, "finish_task", &start, &end));
	assert_null(kernel_symbols_find_name(names, "jiffies"));
}

UNIT_TEST(hidden_addresses_name_nothing)
{
	put(*state, "kallsyms",
	    "0000000000000000 T _stext\n0000000000000000 t finish_task_switch.isra.0\n");

	AUTO(kernel_symbols_free) struct kernel_symbols *names = kernel_symbols_new(*state, *state);
	g_autofree char *symbol = kernel_symbols_find_name(names, "finish_task_switch");
	uint64_t start, end;

	assert_true(is_named(names, 0xffffffff81000200, FRAME_UNNAMED_KERNEL));
	assert_false(kernel_symbols_find_range(names, "finish_task_switch", &start, &end));
	assert_string_equal(symbol, "finish_task_switch.isra.0");
}

UNIT_TEST(a_module_that_is_replaced_loses_its_names)
{
	put(*state, "kallsyms", KERNEL_SYMBOLS MODULE_SYMBOLS("xfs"));
	put(*state, "modules", MODULE_LINE("xfs"));

	AUTO(kernel_symbols_free) struct kernel_symbols *names = kernel_symbols_new(*state, *state);

	assert_true(is_named(names, 0xffffffff90000010, "xfs_read"));
	assert_true(is_named(names, 0xffffffff90000110, "xfs_write"));
	assert_true(is_named(names, 0xffffffff90001000, FRAME_UNNAMED_KERNEL));
	assert_true(is_named(names, 0xffffffff90002000, FRAME_UNNAMED_KERNEL));

	put(*state, "kallsyms", KERNEL_SYMBOLS MODULE_SYMBOLS("nfs"));
	put(*state, "modules", MODULE_LINE("nfs"));
	assert_true(comes_to_be_named(names, 0xffffffff90000010, "nfs_read"));

	put(*state, "modules", "");
	assert_true(comes_to_be_named(names, 0xffffffff90000010, FRAME_UNNAMED_KERNEL));
}

UNIT_TEST(the_running_kernel_and_a_new_bpf_program_are_named)
{
	static const struct bpf_insn return_zero[] = { { .code = BPF_ALU64 | BPF_MOV | BPF_K },
						       { .code = BPF_JMP | BPF_EXIT } };
	AUTO(kernel_symbols_free)
	struct kernel_symbols *names = kernel_symbols_new("/proc", "/sys");
	AUTO_CLOSE int program = bpf_prog_load(BPF_PROG_TYPE_SOCKET_FILTER, "latecomer", "GPL",
					       return_zero, 2, NULL);
	uint64_t start, end;
	struct bpf_prog_info info = { .nr_jited_ksyms = 1, .jited_ksyms = (uintptr_t)&start };

	if (program == -EPERM) {
		print_message("loading a BPF program needs root\n");
		skip();
	}
	assert_true(kernel_symbols_find_range(names, "schedule", &start, &end));
	assert_true(is_named(names, end - 1, "schedule"));
	assert_false(is_named(names, end, "schedule"));

	assert_int_equal(bpf_obj_get_info_by_fd(program, &info, &(uint32_t){ sizeof(info) }), 0);
	assert_true(is_named(names, start, "bpf_prog_latecomer"));
	assert_false(is_named(names, start + info.jited_prog_len, "bpf_prog_latecomer"));

	AUTO(frame_unref) struct frame *frame = kernel_symbols_frame(names, end - 1);

	assert_int_equal(strlen(frame->build_id), 40);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_function_covers_only_its_own_code),
		cmocka_unit_test(a_function_is_found_under_its_suffix),
		cmocka_unit_test(hidden_addresses_name_nothing),
		cmocka_unit_test(a_module_that_is_replaced_loses_its_names),
		cmocka_unit_test(the_running_kernel_and_a_new_bpf_program_are_named),
	};

	return cmocka_run_group_tests(tests, make_procfs, remove_procfs);
}
