/* Recognises CPython by its symbols, and symbolizes the frames from bpf/runtimes/python.h. */
#include <errno.h>

#include "exporter/runtimes/eval_loop.h"
#include "exporter/runtimes/python/python_lines.h"
#include "exporter/runtimes/python/python_version.h"
#include "exporter/runtimes/python/python_waits.h"
#include "exporter/runtimes/runtime.h"

#define PYTHON_MAPPING "[python]"

static int fail_for_hidden_symbols(struct error *err)
{
	return error_set(
		err, -ENOTSUP,
		"it holds a CPython without its symbols; link it with -rdynamic, or do not strip it");
}

static int python_find_interpreter(const struct elf_file *file, struct interpreter *ret,
				   struct error *err)
{
	struct python_file_data *data = (void *)ret->data;
	GElf_Sym loop, runtime, code_type;

	if (!defined_symbol(file, "_PyEval_EvalFrameDefault", &loop) &&
	    !defined_symbol(file, "PyEval_EvalFrameEx", &loop))
		return elf_file_section(file, ".PyRuntime") ? fail_for_hidden_symbols(err) : 0;

	bool has_symbols = defined_symbol(file, "_PyRuntime", &runtime) &&
			   defined_symbol(file, "PyCode_Type", &code_type);

	/* Python 2 has no _PyRuntime, and its version is the better reason to give. */
	int r = python_find_layout(file, has_symbols ? runtime.st_value : 0,
				   has_symbols ? code_type.st_value : 0, &data->layout, err);
	if (r < 0)
		return r;
	if (!has_symbols || !eval_loop_locate(file, &loop, ret))
		return fail_for_hidden_symbols(err);
	data->runtime = runtime.st_value - loop.st_value;
	data->code_type = code_type.st_value - loop.st_value;
	return 1;
}

/* A string is an array of code points, each as wide as its largest needs. */
static char *read_text(const struct python_code *code, enum python_part part)
{
	const uint8_t *bytes =
		code->bytes + (part == PYTHON_FILE ? code->size_bytes[PYTHON_NAME] : 0);
	size_t width_bytes = CLAMP(code->width_bytes[part], 1, sizeof(gunichar));
	GString *text = g_string_new(NULL);

	for (size_t at = 0; at + width_bytes <= code->size_bytes[part]; at += width_bytes) {
		gunichar point = 0;

		memcpy(&point, bytes + at, width_bytes);
		g_string_append_unichar(text, point && g_unichar_validate(point) ? point : 0xfffd);
	}
	return g_string_free(text, false);
}

static struct frame *python_symbolize_frame(const struct record_interpreted *head)
{
	const struct record_python *record = (const void *)head;
	g_autofree char *name = read_text(&record->code, PYTHON_NAME);
	g_autofree char *file = read_text(&record->code, PYTHON_FILE);
	struct frame_line line = { *name ? name : "[unknown]", file,
				   python_line(&record->code, record->instruction),
				   MAX(record->code.first_line, 0) };

	return frame_new(PYTHON_KIND, PYTHON_MAPPING, "", 0, &line, 1);
}

const struct runtime python_runtime = {
	.name = "Python",
	.frame_kind = PYTHON_KIND,
	.find_interpreter = python_find_interpreter,
	.state_bytes = sizeof(struct python_state),
	.begin = python_begin,
	.step = python_step,
	.symbolize_frame = python_symbolize_frame,
	.waits = &python_waits,
};
