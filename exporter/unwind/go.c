#include "exporter/unwind/go.h"

#include "exporter/unwind/pclntab.h"

struct go_tables {
	struct pclntab table;
};

struct go_tables *go_tables_new(Elf *elf)
{
	struct go_tables tables;
	struct image image;

	if (!image_init(&image, elf) || !pclntab_init(&tables.table, &image))
		return NULL;
	return g_memdup2(&tables, sizeof(tables));
}

void go_tables_free(struct go_tables *tables)
{
	g_free(tables);
}

static bool find_function(const struct pclntab *table, uint64_t address, struct go_function *ret)
{
	uint32_t low = 0;

	for (uint32_t high = table->n_functions; low < high;) {
		uint32_t middle = low + (high - low) / 2;

		if (pclntab_function_start(table, middle) <= address)
			low = middle + 1;
		else
			high = middle;
	}
	return low && pclntab_function(table, low - 1, ret) && address < ret->end;
}

static struct frame_line describe(const struct pclntab *table, const struct go_function *function,
				  const char *name, uint32_t start_line, uint64_t address)
{
	int32_t file = pclntab_value(table, function, function->files, address);
	int32_t line = pclntab_value(table, function, function->lines, address);
	struct reader in_unit = reader_at(table->units, 4 * ((uint64_t)function->unit + file));
	struct reader path = reader_at(table->files, reader_unsigned(&in_unit, 4));

	return (struct frame_line){
		.function = name,
		.file = file < 0 || in_unit.failed ? "" : reader_string(&path),
		.line = MAX(line, 0),
		.start_line = start_line,
	};
}

size_t go_tables_symbolize(struct go_tables *tables, uint64_t address, struct frame_line *ret_lines,
			   size_t max_lines)
{
	const struct pclntab *table = &tables->table;
	struct go_function function;
	size_t n = 0;

	/* C code that Go's own linker placed among the functions has no frame sizes. */
	if (!max_lines || !find_function(table, address, &function) || !function.name[0] ||
	    pclntab_value(table, &function, function.frame_sizes, address) < 0)
		return 0;

	while (n + 1 < max_lines) {
		int64_t index = pclntab_value(table, &function, function.inline_indexes, address);
		struct go_inlined_call call;

		if (index < 0)
			break;
		if (!pclntab_inlined_call(table, &function, index, &call)) {
			/* The line belongs to an inlined callee whose call site is unknown. */
			ret_lines[n++] = describe(table, &function, "[unknown]", 0, address);
			ret_lines[n++] =
				(struct frame_line){ function.name, "", 0, function.start_line };
			return n;
		}
		ret_lines[n++] = describe(table, &function, call.name, call.start_line, address);
		address = call.address;
	}
	ret_lines[n++] = describe(table, &function, function.name, function.start_line, address);
	return n;
}
