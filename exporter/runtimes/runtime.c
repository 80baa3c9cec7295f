#include "exporter/runtimes/runtime.h"

extern const struct runtime python_runtime, java_runtime, node_runtime, go_runtime;

const struct runtime *const runtimes[] = { &python_runtime, &java_runtime, &node_runtime,
					   &go_runtime, NULL };

int runtimes_find_interpreter(const struct elf_file *file, struct interpreter *ret,
			      struct error *err)
{
	int r = 0;

	*ret = (struct interpreter){};
	for (const struct runtime *const *runtime = runtimes; *runtime && r == 0; runtime++) {
		if ((*runtime)->find_interpreter)
			r = (*runtime)->find_interpreter(file, ret, err);
		if (r > 0)
			ret->kind = (*runtime)->kind;
	}
	return r;
}

struct frame *runtimes_name_frame(const struct record_interpreted *record)
{
	for (const struct runtime *const *runtime = runtimes; *runtime; runtime++)
		if ((*runtime)->kind && (*runtime)->kind == record->kind)
			return (*runtime)->name_frame(record);
	return NULL;
}

struct frame_line runtimes_read_symbol(char *symbol)
{
	struct frame_line line = { .function = symbol };

	for (const struct runtime *const *runtime = runtimes; *runtime; runtime++)
		if ((*runtime)->read_symbol && (*runtime)->read_symbol(symbol, &line))
			break;
	return line;
}

bool runtimes_own_mapping(const char *mapping)
{
	for (const struct runtime *const *runtime = runtimes; *runtime; runtime++)
		if (g_strcmp0((*runtime)->mapping, mapping) == 0)
			return true;
	return g_str_equal(mapping, JIT_MAPPING) || g_str_equal(mapping, "[anon]");
}
