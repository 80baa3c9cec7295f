/* Recognises Perl by its symbols, and symbolizes the frames from bpf/runtimes/perl.h. */
#include "bpf/runtimes/perl.h"

#include <errno.h>

#include "exporter/runtimes/eval_loop.h"
#include "exporter/runtimes/named_frame.h"
#include "exporter/runtimes/perl/perl_waits.h"
#include "exporter/runtimes/runtime.h"
#include "exporter/unwind/instruction.h"

/* Odd versions are for development. */
#define FIRST_VERSION 32
#define LAST_VERSION 44

#define MAX_PROLOGUE_INSTRUCTIONS 32

static Elf_Data *read_object(const struct elf_file *file, const char *name)
{
	GElf_Sym symbol;
	Elf_Data *data = defined_symbol(file, name, &symbol) && symbol.st_size ?
				 elf_file_read(file, symbol.st_value, symbol.st_size, ELF_T_BYTE) :
				 NULL;

	return data && data->d_buf ? data : NULL;
}

static int check_build(const struct elf_file *file, struct perl_file_data *ret, struct error *err)
{
	const Elf_Data *version = read_object(file, "PL_version");
	const Elf_Data *options = read_object(file, "PL_bincompat_options");

	ret->version = version ? *(const uint8_t *)version->d_buf : 0;
	if (!options || ret->version < FIRST_VERSION || ret->version > LAST_VERSION ||
	    ret->version % 2)
		return error_set(err, -ENOTSUP, "it is not a release of Perl 5.%d to 5.%d",
				 FIRST_VERSION, LAST_VERSION);

	g_autofree char *text = g_strndup(options->d_buf, options->d_size);

	/* A wider number moves the fields of a glob. */
	if (strstr(text, "USE_LONG_DOUBLE") || strstr(text, "USE_QUADMATH"))
		return error_set(err, -ENOTSUP, "it is a build of Perl with long doubles");
	return 0;
}

/* If the instruction loads a word at an offset from the first argument, returns that offset. */
static uint32_t loaded_field(const struct machine *machine, struct reader code)
{
	uint32_t word = reader_unsigned(&code, 4);

	/* ldr xN, [x0, #offset] */
	if (machine->is_arm64)
		return (word & 0xffc003e0) == 0xf9400000 ? (word >> 10 & 0xfff) * 8 : 0;
	/* mov offset(%rdi), %rN */
	return (word & 0xc7fffb) == 0x878b48 ? word >> 24 | reader_unsigned(&code, 2) << 8 : 0;
}

/* Its offset depends on the build. The function that grows the stack of contexts reads it first. */
static uint32_t find_stack_info(const struct elf_file *file)
{
	struct image image;
	GElf_Sym function;
	uint32_t offset = 0;

	if (!defined_symbol(file, "Perl_cxinc", &function) || !image_init(&image, file->elf))
		return 0;

	struct reader code = image_at(&image, function.st_value);

	for (int i = 0; i < MAX_PROLOGUE_INSTRUCTIONS && !offset; i++) {
		offset = loaded_field(&image.machine, code);
		if (instruction_read(&image.machine, &code).flow != FLOW_NEXT)
			break;
	}
	return offset;
}

/* Returns a variable's address relative to the eval loop, or 0. */
static uint64_t find_variable(const struct elf_file *file, const GElf_Sym *loop, const char *name)
{
	GElf_Sym symbol;

	return defined_symbol(file, name, &symbol) ? symbol.st_value - loop->st_value : 0;
}

static bool find_variables(const struct elf_file *file, const GElf_Sym *loop,
			   struct perl_file_data *ret)
{
	ret->stack_info = find_variable(file, loop, "PL_curstackinfo");
	if (ret->stack_info) {
		ret->op = find_variable(file, loop, "PL_op");
		ret->statement = find_variable(file, loop, "PL_curcop");
		ret->stack = find_variable(file, loop, "PL_curstack");
		return ret->op && ret->statement && ret->stack;
	}

	ret->main_interpreter = find_variable(file, loop, "PL_curinterp");
	ret->thread_key = find_variable(file, loop, "PL_thr_key");
	ret->stack_info = find_stack_info(file);
	ret->op = PERL_INTERPRETER_OP;
	ret->statement = ret->stack_info + PERL_STATEMENT_FROM_STACK_INFO;
	ret->stack = ret->stack_info + PERL_STACK_FROM_STACK_INFO;
	return ret->main_interpreter && ret->stack_info;
}

/* A build for debugging has the usual eval loop too, but runs another. */
static void add_debugging_loop(const struct elf_file *file, struct interpreter *ret)
{
	struct interpreter other = {};
	GElf_Sym loop;

	if (defined_symbol(file, "Perl_runops_debug", &loop) &&
	    eval_loop_locate(file, &loop, &other))
		ret->eval_loop[EVAL_LOOP_PARTS - 1] = other.eval_loop[0];
}

static int perl_find_interpreter(const struct elf_file *file, struct interpreter *ret,
				 struct error *err)
{
	struct perl_file_data *data = (void *)ret->data;
	GElf_Sym loop;

	if (!defined_symbol(file, "Perl_runops_standard", &loop))
		return 0;

	int r = check_build(file, data, err);

	if (r < 0)
		return r;
	if (!find_variables(file, &loop, data) || !eval_loop_locate(file, &loop, ret))
		return error_set(err, -ENOTSUP, "its Perl's variables could not be found");
	add_debugging_loop(file, ret);
	return 1;
}

static struct frame *perl_symbolize_frame(const struct record_interpreted *head)
{
	const struct record_named *record = (const void *)head;
	const char *otherwise = record->kind == PERL_IN_MAIN	? "(main)" :
				record->kind == PERL_IN_REQUIRE ? "(require)" :
				record->kind == PERL_IN_EVAL	? "(eval)" :
								  "[unknown]";
	g_autofree char *function = named_frame_function(record, otherwise);
	g_autofree char *file = named_frame_file(record);
	/* Each eval of a string has a new number. */
	struct frame_line line = { function, g_str_has_prefix(file, "(eval ") ? "(eval)" : file,
				   .line = record->line };

	return frame_new(PERL_KIND, PERL_MAPPING, "", 0, &line, 1);
}

const struct runtime perl_runtime = {
	.name = "Perl",
	.frame_kind = PERL_KIND,
	.find_interpreter = perl_find_interpreter,
	.state_bytes = sizeof(struct perl_state),
	.begin = perl_begin,
	.step = perl_step,
	.symbolize_frame = perl_symbolize_frame,
	.waits = &perl_waits,
};
