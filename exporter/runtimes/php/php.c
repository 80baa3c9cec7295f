/* Recognises PHP by its symbols, and symbolizes the frames from bpf/runtimes/php.h. */
#include <errno.h>

#include "exporter/runtimes/eval_loop.h"
#include "exporter/runtimes/named_frame.h"
#include "exporter/runtimes/php/php_layouts.h"
#include "exporter/runtimes/php/php_waits.h"
#include "exporter/runtimes/runtime.h"

/* 8.3 is like 8.2, but its zend_op_array has a word less of padding before these fields. */
#define API_8_2 20220829
#define API_8_3 20230831

static struct php_layout layout_of_8_3(struct php_layout layout)
{
	layout.api = API_8_3;
	layout.code_ops -= 8;
	layout.code_n_ops = layout.code_ops - 4;
	layout.code_file -= 8;
	layout.code_first_line -= 8;
	return layout;
}

/* PHP compares this text with each extension's. That of a debug build is longer. */
static bool has_build_id(const struct elf_file *file, uint32_t api)
{
	Elf_Data *constants = elf_getdata(elf_file_section(file, ".rodata"), NULL);
	g_autofree char *id = g_strdup_printf("API%u,NTS", api);

	return constants && constants->d_buf &&
	       memmem(constants->d_buf, constants->d_size, id, strlen(id) + 1);
}

static bool find_layout(const struct elf_file *file, struct php_layout *ret)
{
	for (size_t i = 0; i < G_N_ELEMENTS(php_layouts); i++) {
		*ret = php_layouts[i];
		if (ret->api == API_8_2 && has_build_id(file, API_8_3))
			*ret = layout_of_8_3(*ret);
		if (has_build_id(file, ret->api))
			return true;
	}
	return false;
}

/* On x86-64, the function that returns the current file has that field's offset in its code. */
static bool code_agrees(const struct elf_file *file, const struct php_layout *layout)
{
	uint32_t offset = layout->code_file;
	GElf_Ehdr header;
	GElf_Sym function;

	if (!gelf_getehdr(file->elf, &header) || header.e_ident[EI_CLASS] != ELFCLASS64 ||
	    !defined_symbol(file, "zend_get_executed_filename_ex", &function))
		return false;

	Elf_Data *code = elf_file_read(file, function.st_value, function.st_size, ELF_T_BYTE);

	return header.e_machine != EM_X86_64 ||
	       (code && code->d_buf && memmem(code->d_buf, code->d_size, &offset, sizeof(offset)));
}

static int php_find_interpreter(const struct elf_file *file, struct interpreter *ret,
				struct error *err)
{
	struct php_file_data *data = (void *)ret->data;
	GElf_Sym loop, globals;

	if (!defined_symbol(file, "zend_execute_ex", &loop) ||
	    !defined_symbol(file, "execute_ex", &loop))
		return 0;
	if (!defined_symbol(file, "executor_globals", &globals))
		return error_set(err, -ENOTSUP, "it is a thread-safe (ZTS) build of PHP");
	if (!find_layout(file, &data->layout))
		return error_set(err, -ENOTSUP, "it is not a release build of PHP 7.4 to 8.5");
	if (!code_agrees(file, &data->layout) || !eval_loop_locate(file, &loop, ret))
		return error_set(err, -ENOTSUP, "its PHP is not laid out as its version says");
	data->globals = globals.st_value - loop.st_value;
	return 1;
}

static struct frame *php_symbolize_frame(const struct record_interpreted *head)
{
	const struct record_named *record = (const void *)head;
	g_autofree char *function = named_frame_function(record, "{main}");
	g_autofree char *file = named_frame_file(record);
	struct frame_line line = { function, file, record->line, record->start_line };

	return frame_new(PHP_KIND, PHP_MAPPING, "", 0, &line, 1);
}

const struct runtime php_runtime = {
	.name = "PHP",
	.frame_kind = PHP_KIND,
	.find_interpreter = php_find_interpreter,
	.state_bytes = sizeof(struct php_state),
	.begin = php_begin,
	.step = php_step,
	.symbolize_frame = php_symbolize_frame,
	.waits = &php_waits,
};
